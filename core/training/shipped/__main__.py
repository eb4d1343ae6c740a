"""Train what ships with Finescale: `python -m finescale.core.training.shipped IMAGERY`."""

from __future__ import annotations

import argparse
from pathlib import Path

from safetensors.torch import load_file

from ...base.process import keep_freed_memory
from ...models.catalogue import LEARNED_SCALES, UNCERTAINTY_FILE, WEIGHTS
from ...networks.architectures.fast.uncertainty import UncertaintyNet
from .calibration import calibrate
from .imagery import Imagery
from .models import PLANS, TrainingContext, train_model
from .packed import read_packed
from .uncertainty import train_uncertainty

_ERRORS, _CALIBRATION = "errors", "calibration"
_PARTS = [*PLANS, _ERRORS]


def main() -> None:
    """Train the models that the command line asks for, and write their files."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "imagery", type=Path, help="a file of packed arrays, or a folder of GeoTIFFs"
    )
    parser.add_argument("--checkpoints", type=Path, required=True, help="a run resumes from here")
    parser.add_argument("--only", nargs="+", choices=[*_PARTS, _CALIBRATION], default=_PARTS)
    parser.add_argument("--length", type=float, default=1.0, help="a factor on all step counts")
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    for folder in (options.checkpoints, options.output):
        folder.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()

    if options.imagery.is_dir():
        from .pack import read_folder

        imagery = Imagery.of(*read_folder(options.imagery))
    else:
        imagery = Imagery.of(*read_packed(options.imagery))
    context = TrainingContext(imagery, options.checkpoints, options.output, options.length)
    for name in filter(options.only.__contains__, PLANS):
        for scale in reversed(LEARNED_SCALES):
            train_model(name, scale, context)
    if _ERRORS in options.only:
        train_uncertainty(context)
    elif _CALIBRATION in options.only:
        network = UncertaintyNet()
        network.load_state_dict(load_file(options.output / UNCERTAINTY_FILE.name))
        calibrate(network, context)


if __name__ == "__main__":
    main()
