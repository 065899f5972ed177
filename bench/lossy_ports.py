"""Pretrained models as ONNX files, their int8 and float16 ports, and faults to plant in those."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

PRODUCTS = ("Conv", "MatMul", "Gemm")
RECTIFIERS = ("Relu", "Clip")
WRONG_OPS = {"Relu": "Elu", "Clip": "Abs", "Add": "Sub", "Erf": "Sin", "Softmax": "Sigmoid"}


def images(count: int, size: int, seed: int) -> list[Any]:
    """Noise whose spectrum falls off as that of photographs does."""
    rng = np.random.default_rng(seed)
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(size), np.fft.fftfreq(size))) + 1 / size
    noise = rng.normal(size=(count, 1, 1, size, size)) + 0.3 * rng.normal(size=(count, 1, 3, size, size))
    pictures = np.fft.ifft2(np.fft.fft2(noise) / frequency).real
    return [(picture / picture.std()).astype(np.float32) for picture in pictures]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, examples: list[Any]) -> None:
        self._rest = iter(examples)

    def get_next(self) -> dict[str, Any] | None:
        return next(({"x": example} for example in self._rest), None)


def export(name: str, size: int, path: Path) -> None:
    import timm
    import torch

    net = timm.create_model(name, pretrained=True, **({"img_size": size} if name.startswith("vit") else {})).eval()
    torch.onnx.export(net, (torch.zeros(1, 3, size, size),), path, dynamo=False, input_names=["x"], opset_version=17)


def quantize(source: Path, target: Path, size: int) -> None:
    """Weights have 7 bits, since ONNX Runtime's sums of 8 saturate on processors without VNNI."""
    is_transformer = any(node.op_type == "Softmax" for node in onnx.load(source).graph.node)
    quantization.quantize_static(
        source,
        target,
        Reader(images(16, size, seed=0)),
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=list(PRODUCTS) if is_transformer else None,
    )


def halve(source: Path, target: Path) -> None:
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, target)


class Graph:
    """A model, with its nodes and weights by name."""

    def __init__(self, model: Any) -> None:
        self.model, self.nodes = model, list(model.graph.node)
        self.producers = {name: node for node in self.nodes for name in node.output}
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}

    def change(self, weight: str, function: Callable[[Any], Any]) -> None:
        values = numpy_helper.to_array(self.weights[weight])
        changed = np.asarray(function(values.astype(np.float64))).astype(values.dtype)
        self.weights[weight].CopyFrom(numpy_helper.from_array(changed, weight))

    def weight_of(self, node: Any) -> str | None:
        name = node.input[1] if node.op_type in PRODUCTS else ""
        if name in self.producers and self.producers[name].op_type == "DequantizeLinear":
            name = self.producers[name].input[0]
        return name if name in self.weights else None

    def layer_of(self, name: str) -> set[str]:
        """A node's name, with that of the node that a quantizer merges with it: a rectifier and what it follows."""
        layer = {name}
        for node in self.nodes:
            before = self.producers.get(node.input[0]) if node.op_type in RECTIFIERS else None
            if before is not None and name in (node.name, before.name):
                layer |= {node.name, before.name}
        return layer


@dataclass(frozen=True)
class Fault:
    kind: str
    layer: set[str]
    """The reference's nodes that count as the right answer."""
    port: Any
    reference: Any = None
    """Where the fault needs another than the usual one."""


def clip_scale(reference: Graph, port: Graph, rng: random.Random) -> Fault:
    def follows_sum(node: Any) -> bool:
        before = port.producers.get(node.input[0])
        return before is not None and before.op_type in (*PRODUCTS, "Add") and node.input[0] in reference.producers

    node = rng.choice([node for node in port.nodes if node.op_type == "QuantizeLinear" and follows_sum(node)])
    port.change(node.input[1], lambda scale: scale / rng.choice([4, 8, 16]))
    return Fault("clipped scale", reference.layer_of(reference.producers[node.input[0]].name), port.model)


def coarsen_weight(reference: Graph, port: Graph, rng: random.Random) -> Fault:
    node, weight = rng.choice([(node, weight) for node in port.nodes if (weight := port.weight_of(node))])
    levels = rng.choice([1, 3, 7])
    port.change(weight, lambda values: np.round(values / (step := np.abs(values).max() / levels)) * step)
    return Fault("coarse weight", reference.layer_of(node.name), port.model)


def swap_op(reference: Graph, port: Graph, rng: random.Random) -> Fault:
    node = rng.choice([node for node in port.nodes if node.op_type in WRONG_OPS])
    node.op_type = WRONG_OPS[node.op_type]
    del node.attribute[:]
    del node.input[2 if node.op_type == "Sub" else 1 :]
    return Fault("wrong op", reference.layer_of(node.name), port.model)


def overflow(reference: Graph, port: Graph, rng: random.Random) -> Fault:
    """Both models scale a value up and down again, which only float32 has room for."""
    name = rng.choice([node.name for node in port.nodes if port.weight_of(node)])
    wide = copy.deepcopy(reference.model)
    for model, dtype in ((wide, np.float32), (port.model, np.float16)):
        nodes = model.graph.node
        place, node = next((place, node) for place, node in enumerate(nodes) if node.name == name)
        result, node.output[0] = node.output[0], "unscaled"
        model.graph.initializer.append(numpy_helper.from_array(np.array(2**15, dtype), "factor"))
        nodes.insert(place + 1, helper.make_node("Mul", ["unscaled", "factor"], ["scaled"], f"{name}_up"))
        nodes.insert(place + 2, helper.make_node("Div", ["scaled", "factor"], [result], f"{name}_down"))
    return Fault("overflow", {f"{name}_up"}, port.model, wide)


PLANTERS = {"int8": (clip_scale, coarsen_weight, swap_op), "float16": (overflow, coarsen_weight, swap_op)}


def faults(reference: Graph, port: Path, precision: str, count: int, seed: str) -> Iterator[Fault]:
    """`count` of each kind, one in each copy of the port."""
    rng = random.Random(seed)
    for plant in PLANTERS[precision] * count:
        yield plant(reference, Graph(onnx.load(port)), rng)
