"""File names that are as odd as this system allows."""

import os

from finescale.core.base.files import FORBIDDEN_IN_NAMES


def allowed_name(name):
    """Return `name`; on Windows with _ for each forbidden character, and a last space or dot."""
    name = "".join("_" if character in FORBIDDEN_IN_NAMES else character for character in name)
    return f"{name[:-1]}_" if os.name == "nt" and name.endswith((" ", ".")) else name
