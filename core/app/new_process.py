"""Running a job in a new process that does not see the GPU."""

from __future__ import annotations

import os
import subprocess  # nosec B404
import sys
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, cast

from ..base import messages
from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..jobs.job import Job

_POLL_SECONDS = 0.05


def run_without_gpu(job: Job, feedback: Feedback) -> Any:
    """Return the result of a job whose `device` is the CPU, from a worker of its own.

    The worker ends when its input closes: after the job, on a cancel, or with this process.
    """
    command = [sys.executable, str(Path(__file__).with_name("start_worker.py"))]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
    with subprocess.Popen(  # nosec B603
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as worker:
        requests, answers = cast(IO[bytes], worker.stdin), cast(IO[bytes], worker.stdout)

        def close_on_cancel() -> None:
            while worker.poll() is None and not feedback.is_cancelled():
                time.sleep(_POLL_SECONDS)
            requests.close()

        requests.write(messages.job_request(job.name, asdict(job)))
        requests.flush()
        threading.Thread(target=close_on_cancel, daemon=True).start()
        for message in map(messages.decode, filter(messages.is_message, answers)):
            if message["kind"] == "result":
                return job.result(**message["fields"])
            messages.relay(message, feedback)
    feedback.check()
    raise FinescaleError(
        f"The job stopped unexpectedly on the CPU (exit code {worker.returncode}); run it again."
    )
