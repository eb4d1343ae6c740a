"""Fixtures for both environments. Only the standard library is imported here."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def sample(root):
    return root / "sample" / "sentinel2_virginia.tif"


@pytest.fixture(scope="session")
def data():
    """The folder of real imagery that is not part of the repository."""
    if not os.environ.get("FINESCALE_DATA"):
        pytest.skip("FINESCALE_DATA does not name the folder of real imagery")
    return Path(os.environ["FINESCALE_DATA"]).resolve()
