"""Train the shipped water model: `python -m finescale.core.training.shipped.water FOLDER`."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ....base.process import keep_freed_memory
from ....models.water.raster import WEIGHTS_FILE
from .fit import fit, reliability
from .imagery import SOURCES, Source, read_credits, read_source, read_water_spectra
from .synthesis import Crop, Synthesiser

_LAST_RATE_SHARE = 0.15
"""The last stage starts at this share of the first one's learning rate."""


def main() -> None:
    """Train the network, write its weights, and print its calibration on the held-out places."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the data folder, with its MANIFEST.csv")
    parser.add_argument("--checkpoint", type=Path, required=True, help="a run resumes from here")
    parser.add_argument("--steps", type=int, default=4300, help="at a constant learning rate")
    parser.add_argument("--falling-steps", type=int, default=3200, help="then, at a falling one")
    parser.add_argument("--last-steps", type=int, default=3000, help="then, at a low, falling one")
    parser.add_argument("--seed", type=int, default=0, help="change it when resuming")
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    images = {source: read_source(options.folder, source) for source in SOURCES}
    spectra = read_water_spectra(options.folder)

    def crops(sources: list[Source], seed: int) -> Callable[[], Crop]:
        return Synthesiser([images[source] for source in sources], spectra, seed).crop

    stages = (
        (options.steps, 1),
        (options.falling_steps, options.falling_steps),
        (options.last_steps, round(options.last_steps / _LAST_RATE_SHARE)),
    )
    steps, earlier = 0, options.checkpoint.with_name(f"{options.checkpoint.name}.earlier")
    if not options.checkpoint.exists():
        earlier.unlink(missing_ok=True)
    for stage, (length, falling_steps) in enumerate(stages):
        steps += length
        training = [s for s in SOURCES if s.stage <= stage and not s.validation]
        draw = crops(training, options.seed + stage)
        network = fit(draw, steps, options.checkpoint, falling_steps)
        if stage == 1 and not earlier.exists():
            save_file(network.state_dict(), earlier)
    # The last stage alone loses small ponds. Its mean with the one before keeps them.
    last = network.state_dict()
    network.load_state_dict({name: (w + last[name]) / 2 for name, w in load_file(earlier).items()})
    metadata = {"credits": read_credits(options.folder), "training": f"{steps} steps"}
    save_file(network.state_dict(), options.output, metadata)
    held_out = crops([source for source in SOURCES if source.validation], options.seed)
    for probability, share in reliability(network, [held_out() for _ in range(600)]):
        logging.info("probability %.3f: %.3f hold water", probability, share)


if __name__ == "__main__":
    main()
