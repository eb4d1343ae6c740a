"""The chain of algorithms behind the strata dock's one button."""

from __future__ import annotations

import re
from pathlib import Path

from qgis.core import QgsReferencedRectangle

from ..tasks import Step, loaded
from .inputs import Inputs


def steps(inputs: Inputs, output: str, folder: Path) -> list[Step]:
    """Return the steps that write scored tiles to `output`, and all else to `folder`."""
    layer, reference, model = inputs.layer, inputs.reference, inputs.model_field
    if reference is None:
        given = {"INPUT": layer.id(), **model.parameters, **inputs.tiling}
        return [Step("selfcheck", {**given, "OUTPUT": loaded(output)})]
    chain = []
    if inputs.result is None:
        # The file's name becomes the model's name in the result.
        result = str(folder / (re.sub(r"[^\w-]+", "_", model.model.label) + ".tif"))
        ground = QgsReferencedRectangle(reference.extent(), reference.crs())
        given = {"INPUT": layer.id(), "EXTENT": ground, **model.parameters}
        chain.append(Step("superresolve", {**given, "OUTPUT": result}))
    else:
        result = inputs.result.id()
    strata = str(folder / "strata.gpkg")
    chain.append(Step("stratify", {"INPUT": reference.id(), **inputs.tiling, "OUTPUT": strata}))
    rasters = {"INPUT": [result], "REFERENCE": reference.id(), "LOW_RES": layer.id()}
    adjusted = dict.fromkeys(("COREGISTER", "FIT"), inputs.sensor_box.isChecked())
    given = {**rasters, **adjusted, "STRATA": strata}
    return [*chain, Step("evaluate", {**given, "OUTPUT": loaded(output)})]
