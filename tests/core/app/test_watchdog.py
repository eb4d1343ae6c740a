"""A signal ends the command line and the worker within a second, whatever the job is doing."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from finescale.core.base import messages

PATIENCE_SECONDS = 2
"""A second is the promise. The rest is for a busy computer."""

STUCK_JOB = """
import hashlib, os, sys
from finescale.core.app import cli, engine, worker

def run(job, feedback):
    for folder in ("draft", "kept"):
        os.mkdir(folder)
        feedback.scratch(folder)
    open("kept/.resumable", "w").close()
    print("stuck", file=sys.stderr, flush=True)
    if sys.argv[2] == "holding the GIL":
        sum(range(10**12))
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)

engine.run = run
worker.serve() if sys.argv[1] == "worker" else cli.main(["degrade", "in.tif", "out.tif"])
"""
"""Either call takes minutes, and runs no Python signal handler meanwhile."""


@contextmanager
def stuck_job(folder, interface, call):
    """Yield the process of a job that is inside a native call."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", STUCK_JOB, interface, call]
    with subprocess.Popen(command, cwd=folder, bufsize=0, **pipes) as process:
        try:
            fields = {"input": "in.tif", "output": "out.tif"}
            process.stdin.write(messages.encode("job", name="degrade", fields=fields, folder="."))
            assert process.stderr.readline().strip() == b"stuck"
            time.sleep(0.1)
            yield process
        finally:
            process.kill()
        process.stdout.read()


def test_a_worker_ends_with_its_input(tmp_path):
    with stuck_job(tmp_path, "worker", "releasing the GIL") as process:
        process.stdin.close()
        assert process.wait(PATIENCE_SECONDS) == 130
    assert [path.name for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.skipif(sys.platform == "win32", reason="only POSIX sends signals to a process")
@pytest.mark.parametrize("call", ["releasing the GIL", "holding the GIL"])
@pytest.mark.parametrize(
    ("interface", "number", "left"),
    [
        ("cli", signal.SIGINT, []),
        ("cli", signal.SIGTERM, ["kept"]),
        ("worker", signal.SIGTERM, ["kept"]),
    ],
)
def test_a_job_inside_a_native_call_ends_and_is_cleaned_up(tmp_path, call, interface, number, left):
    with stuck_job(tmp_path, interface, call) as process:
        process.send_signal(number)
        status = process.wait(PATIENCE_SECONDS)
    assert status == (-signal.SIGKILL if call == "holding the GIL" else 130)
    assert [path.name for path in tmp_path.iterdir()] == left
