import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from external_models import onnx_model, spandrel_network
from file_names import allowed_name
from hypothesis import given
from hypothesis import strategies as st
from rasters import blocks, imagery, read, write
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import finescale
from finescale.core.models.catalogue import LEARNED_SCALES, shipped_file
from finescale.core.models.modelfile import read_model_file, save_model
from finescale.core.networks.architectures.fast.network import FastNet

SHIPPED = shipped_file("fast", 4)


def relabelled(path, **changes):
    with safe_open(SHIPPED, "pt") as file:
        metadata = {**file.metadata(), **changes}
    save_file(load_file(SHIPPED), path, {k: v for k, v in metadata.items() if v is not None})
    return path


@pytest.mark.parametrize("scale", LEARNED_SCALES)
def test_shipped_files_describe_themselves(scale):
    model = read_model_file(shipped_file("fast", scale))
    expected = {"format_version": "1", "architecture": "fast", "bands": "4", "value_range": "any"}
    assert model.metadata.items() >= {**expected, "scale": str(scale)}.items()
    assert json.loads(model.metadata["tiling"]) == {"halo": model.network.halo}
    assert all(name in model.metadata["credits"] for name in ("Copernicus", "Landsat", "NAIP"))


def test_a_model_file_is_used_instead_of_the_named_model(tmp_path):
    # With its last layers at zero, a new network repeats each pixel.
    save_model(tmp_path / "m.safetensors", FastNet(3, bands=2, width=8, blocks=1), "mine", "", "")
    source = write(tmp_path / "in.tif", imagery(bands=3))
    options = {"model": "bicubic", "model_file": tmp_path / "m.safetensors", "scale": 3}
    result = read(finescale.superresolve(source, tmp_path / "out.tif", **options).output)
    assert np.array_equal(result, blocks(imagery(bands=3), 3))


@given(share=st.floats(0, 0.999), cut=st.booleans())
def test_a_cut_file_or_a_changed_weight_is_refused(tmp_path, share, cut):
    content = bytearray(SHIPPED.read_bytes())
    if cut:
        del content[int(share * len(content)) :]
    else:
        content[-1 - int(share * 100_000)] ^= 1
    (tmp_path / "m.safetensors").write_bytes(content)
    with pytest.raises(finescale.FinescaleError, match="is damaged"):
        read_model_file(tmp_path / "m.safetensors")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": "2"}, "update the plugin"),
        ({"architecture": "other"}, "update the plugin"),
        ({"format_version": None}, "no Finescale metadata"),
        ({"scale": "3"}, "is damaged"),
        ({"settings": '{"blocks": 1000000000}'}, "is damaged"),
        ({"settings": "[]"}, "is damaged"),
    ],
)
def test_wrong_metadata_is_refused(tmp_path, changes, cause):
    with pytest.raises(finescale.FinescaleError, match=cause):
        read_model_file(relabelled(tmp_path / "m.safetensors", **changes))


@pytest.mark.parametrize("scale", [2, 3])
def test_a_model_of_another_scale_is_refused(sample, tmp_path, scale):
    with pytest.raises(finescale.FinescaleError, match="set SCALE to 4"):
        finescale.superresolve(sample, tmp_path / "out.tif", model_file=SHIPPED, scale=scale)


def test_a_pickle_is_never_loaded(tmp_path):
    torch.save(FastNet(4).state_dict(), tmp_path / "m.pth")
    with pytest.raises(finescale.FinescaleError, match="not a safetensors file"):
        read_model_file(tmp_path / "m.pth")


@pytest.mark.parametrize(
    "name", ["a!b", "50% {x} #1?", "modèle 湖 'v2'", "[1]*&;$", "-x.y", "a|b=c"]
)
@pytest.mark.parametrize("kind", ["finescale", "onnx", "pytorch"])
def test_a_models_path_may_hold_any_characters(tmp_path, root, name, kind):
    source = write(tmp_path / "in.tif", imagery(8, 8, 3))
    if kind == "pytorch":
        plain = tmp_path / "m.pth"
        torch.save(spandrel_network("ESRGAN").state_dict(), plain)
    elif kind == "onnx":
        plain = onnx_model(tmp_path, (0.5, 1, 1))
    else:
        plain = Path(shutil.copy(root / "tests/fixtures/v1/models/fast.safetensors", tmp_path))
    name = allowed_name(name)
    (tmp_path / name).mkdir()
    odd = shutil.copy(plain, tmp_path / name / f"{name}{plain.suffix}")
    results = []
    for model in (plain, odd):
        model.with_suffix(".finescale.json").write_text('{"stretch": [5, 80]}')
        output = finescale.superresolve(
            source, tmp_path / "o.tif", model_file=model, scale=2
        ).output
        results.append(read(output))
    assert np.array_equal(*results)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems store only Unicode names")
def test_a_path_that_is_not_utf8_is_not_called_damaged(tmp_path):
    with pytest.raises(finescale.FinescaleError, match="is not UTF-8"):
        read_model_file(shutil.copy(SHIPPED, tmp_path / "caf\udce9.safetensors"))
