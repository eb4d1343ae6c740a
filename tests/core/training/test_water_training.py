"""Rebuilding the water model."""

import numpy as np
import torch
from rasters import SAMPLE, read

from finescale.core.training.shipped.water.fit import fit
from finescale.core.training.shipped.water.imagery import SOURCES, LabelledImage, Source
from finescale.core.training.shipped.water.synthesis import SIDE, Synthesiser


def synthesiser():
    reflectance = np.full((5, 256, 256), np.nan, np.float32)
    reflectance[:4] = read(SAMPLE)[:, 150:406, -256:] / 10_000
    water = np.float32(reflectance[3] < 0.06)
    image = LabelledImage(Source("", 10, 1), 10, reflectance, water, np.zeros_like(water))
    return Synthesiser([[image]], np.full((1, 5), 0.02, np.float32), seed=0)


def test_crops_are_finite_and_train_a_network_that_resumes(tmp_path):
    draw = synthesiser().crop
    for crop in (draw() for _ in range(60)):
        assert np.isfinite(crop.image).all()
        assert np.isfinite(crop.context).all()
        assert crop.water.shape == (1, 4 * SIDE, 4 * SIDE)
    checkpoint = tmp_path / "checkpoint.safetensors"
    first, again, further = (fit(draw, n, checkpoint).spectral.weight for n in (1, 1, 2))
    assert torch.equal(first, again)
    assert further.isfinite().all()
    assert not torch.equal(first, further)


def test_nothing_that_is_kept_for_measuring_is_learned_from(data):
    files = [path.as_posix() for source in SOURCES for path in data.glob(source.pattern)]
    kept = ("/chips/", "/eval/", "skane", "madrid", "tevere", "clouds_landsat7")
    potholes = [source for source in SOURCES if "potholes" in source.pattern]
    assert [source.columns for source in potholes] == [(0, 300)]
    assert len(files) > len(SOURCES)
    assert not [file for file in files if any(word in file for word in kept)]
