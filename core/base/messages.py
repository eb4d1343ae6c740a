"""The JSON lines between the bridge and a worker, and the clean-up that both do after a job.

To the worker: `job` (name, fields, the folder that relative paths start from) and `cancel`.
From it: `progress` (share, text), `info` and `warning` (text), `scratch` (folder), then one of
`result` (fields), `error` (text, details) and `cancelled`. A text that is a `Message` comes with
its `parts`. NaN and the infinities are null, and `non_finite` then lists where they were.
"""

from __future__ import annotations

import json
import math
import os
import shutil
from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import Any

from .errors import CancelledError, FinescaleError, Message
from .feedback import Feedback

CANCEL_GRACE_SECONDS = 0.5
"""How long a cancelled job may take to stop by itself before its process is ended."""
INTERRUPTED_STATUS = 130
"""The exit status of the command line or a worker after SIGINT or SIGTERM."""
RESUMABLE_MARKER = ".resumable"
"""The file that marks a scratch folder as worth keeping when its job is killed, not cancelled."""


def is_resumable(folder: str | os.PathLike[str]) -> bool:
    """Return whether a scratch folder holds work that a later run can continue."""
    return os.path.exists(os.path.join(folder, RESUMABLE_MARKER))


def remove_scratch(folders: Iterable[str], keep_resumable: bool) -> None:
    """Delete a dead job's scratch `folders`; with `keep_resumable`, not those marked resumable."""
    for folder in folders:
        if not (keep_resumable and is_resumable(folder)):
            shutil.rmtree(folder, ignore_errors=True)


def strict_json(value: Any) -> str:
    """Return `value` as JSON that any parser reads, with null for NaN and the infinities."""
    return json.dumps(_nulled(value, (), []), allow_nan=False)


def encode(kind: str, **content: Any) -> bytes:
    """Return a message of this kind as one line of strict, ASCII JSON."""
    if isinstance(content.get("text"), Message):
        content["parts"] = content["text"].parts
    non_finite: list[Any] = []
    message = _nulled({"kind": kind, **content}, (), non_finite)
    if non_finite:
        message["non_finite"] = non_finite
    return json.dumps(message, allow_nan=False).encode("ascii") + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    """Return the `kind` and the content that `encode` was given."""
    message: dict[str, Any] = json.loads(line)
    for (*path, last), text in message.pop("non_finite", ()):
        reduce(getitem, path, message)[last] = float(text)
    if "parts" in message:
        message["text"] = Message.from_parts(message.pop("parts"))
    return message


def job_request(name: str, fields: dict[str, Any]) -> bytes:
    """Return the line that asks a worker for a job, whose relative paths start from this folder."""
    return encode("job", name=name, fields=fields, folder=os.getcwd())


def is_message(line: bytes) -> bool:
    """Return whether a worker's line is a whole message, not something that a library printed."""
    return line.startswith(b'{"kind"') and line.endswith(b"\n")


def relay(message: dict[str, Any], feedback: Feedback) -> None:
    """Pass a worker's message, other than `result`, to `feedback`; raise if it ends the job."""
    kind = message["kind"]
    if kind == "progress":
        feedback.progress(message["share"], message["text"])
    elif kind in ("info", "warning"):
        (feedback.info if kind == "info" else feedback.warn)(message["text"])
    elif kind == "scratch":
        feedback.scratch(message["folder"])
    else:
        raise CancelledError() if kind == "cancelled" else FinescaleError(message["text"])


def _nulled(value: Any, path: tuple[Any, ...], found: list[Any]) -> Any:
    """Return a copy with None for each NaN or infinity, and add its path and text to `found`."""
    if isinstance(value, dict):
        return {str(key): _nulled(item, (*path, str(key)), found) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_nulled(item, (*path, index), found) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        found.append((path, str(value)))
        return None
    return value
