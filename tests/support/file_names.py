"""File names and links, as far as this system allows them."""

import os

from finescale.core.base.files import FORBIDDEN_IN_NAMES


def allowed_name(name):
    """Return `name`; on Windows with _ for each forbidden character, and a last space or dot."""
    name = "".join("_" if character in FORBIDDEN_IN_NAMES else character for character in name)
    return f"{name[:-1]}_" if os.name == "nt" and name.endswith((" ", ".")) else name


def link(path, target):
    """Give a file a second name: a symbolic link, or a hard one on Windows, which limits those."""
    (os.link if os.name == "nt" else os.symlink)(target, path)
