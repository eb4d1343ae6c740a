"""Tiny models in the formats of other programs."""

import json

import onnx
import torch
from onnx import TensorProto, helper

from finescale.core.networks.spandrel import import_spandrel


def onnx_model(path, gains=(1, 1, 1), side="side", scale=2, **stated):
    """Write a graph that repeats each pixel, and multiplies each of its bands by a gain."""
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, len(gains), side, side])
    larger = helper.make_tensor_value_info("larger", TensorProto.FLOAT, [None] * 4)
    constants = [
        helper.make_tensor("scales", TensorProto.FLOAT, [4], [1, 1, scale, scale]),
        helper.make_tensor("gains", TensorProto.FLOAT, [len(gains), 1, 1], gains),
    ]
    nodes = [
        helper.make_node("Resize", ["image", "", "scales"], ["repeated"]),
        helper.make_node("Mul", ["repeated", "gains"], ["larger"]),
    ]
    graph = helper.make_graph(nodes, "repeat", [image], [larger], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: json.dumps(value) for key, value in stated.items()})
    onnx.save(model, path / "model.onnx")
    return path / "model.onnx"


def spandrel_network(name):
    """Return a seeded x2 network of one of spandrel's architectures."""
    import_spandrel()
    from spandrel.architectures import ESRGAN, HAT, SwinIR

    torch.manual_seed(0)
    if name == "ESRGAN":
        return ESRGAN.ESRGAN(num_filters=16, num_blocks=1, scale=2)
    shape = {"embed_dim": 36, "depths": [2], "num_heads": [2], "window_size": 8, "upscale": 2}
    kind = HAT.HAT if name == "HAT" else SwinIR.SwinIR
    return kind(**shape, upsampler="pixelshuffle")
