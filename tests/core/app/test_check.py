import sys
from pathlib import Path

import pytest

import finescale
from finescale.bridge.installer import requirements
from finescale.core.app import check


def test_every_library_and_kind_of_job_is_tried():
    lines = finescale.checkengine().report.splitlines()
    names = {line.split(":")[0] for line in lines}
    assert names >= set(map(requirements.name_of, requirements.declared()))
    assert {f"{name}: ok" for name in ("superresolve", "evaluate", "lakechange", "train")} <= set(
        lines
    )


def test_a_failure_still_gives_the_whole_report_and_no_secret(monkeypatch):
    def load(module, library=""):
        if library == "shapely":
            raise ImportError(
                f"{Path.home() / 'geos.dll'} from https://me:hush@example.org/?k=hush"
            )
        return "ok"

    monkeypatch.setattr(check, "_load", load)
    monkeypatch.setenv("LOGNAME", "zoe")
    with pytest.raises(finescale.FinescaleError, match="fails at shapely") as told:
        finescale.checkengine(quick=True)
    assert "superresolve: ok" in str(told.value)
    for secret in ("hush", "example.org", str(Path.home()), sys.executable):
        assert secret not in str(told.value)
    assert check.without_secrets("D:\\Zoe\\a.tif") == "D:\\<user>\\a.tif"
