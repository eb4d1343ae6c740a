"""The architectures that a model file may name."""

from __future__ import annotations

from .fast import FastNet

ARCHITECTURES: dict[str, type[FastNet]] = {"fast": FastNet}
