"""Every job that the engine runs: each `Job` in this package that names a runner."""

from __future__ import annotations

from .discovery import subclasses_in
from .job import Job

JOBS: dict[str, type[Job]] = {
    job.name: job for job in subclasses_in(__package__, Job) if hasattr(job, "runner")
}
