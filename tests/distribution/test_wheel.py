"""The command line, installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from rasters import read


def call(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, **options)
    return done.stdout


def wheel(root, folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, root)
    return next(folder.glob("finescale-*.whl"))


def git_url(root, folder):
    copy = shutil.copytree(root, folder / "any-name", ignore=shutil.ignore_patterns(".git", "dist"))
    git = ("git", "-C", copy, "-c", "user.name=Finescale", "-c", "user.email=finescale@example.org")
    for step in (("init", "-q"), ("add", "."), ("commit", "-qm", "Copy")):
        call(*git, *step)
    return f"git+{copy.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_command_sharpens(root, sample, tmp_path, source):
    # The libraries are shared with this environment; the plugin's set-up test installs them anew.
    call(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "env")
    call(tmp_path / "env/bin/python", "-m", "pip", "install", source(root, tmp_path))
    printed = call(tmp_path / "env/bin/finescale", "superresolve", sample, "o.tif", cwd=tmp_path)
    assert read(json.loads(printed)["output"]).shape == (4, 1920, 1920)
