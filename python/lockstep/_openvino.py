"""OpenVINO as an engine, for ONNX files and for its own format."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Self

try:
    import openvino as ov
    from openvino import opset13
except ModuleNotFoundError as error:
    raise ImportError(f"{error}; pip install 'lockstep[openvino]' adds it") from error

from lockstep._engine import Engine, Visit

# Left to itself, OpenVINO computes in bfloat16 or float16 wherever the device has them.
AS_THE_FILE_SAYS = {"INFERENCE_PRECISION_HINT": "f32"}
AS_THE_FILE_SAYS_ON_A_CPU = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}

NUMPY_TYPES = {"boolean", "f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"}


@dataclass(frozen=True)
class _Piece:
    """The ops between one node's named results and the named values before them. Values go by number."""

    request: Any
    reads: list[int]
    gives: list[int]


class OpenVINO(Engine):
    """Further options are OpenVINO's own properties, such as INFERENCE_PRECISION_HINT=bf16."""

    name = f"OpenVINO {ov.get_version().partition('-')[0]}"

    def __init__(self, path: str, threads: int = 0, device: str = "CPU", **properties: str) -> None:
        on_a_cpu = {**AS_THE_FILE_SAYS_ON_A_CPU, "INFERENCE_NUM_THREADS": str(threads)} if device == "CPU" else {}
        self.name += f" on {device}"
        self._core, self._device, self._properties = ov.Core(), device, AS_THE_FILE_SAYS | on_a_cpu | properties
        self._model = self._core.read_model(path)
        self._request = self._compile(self._model)
        self._cut: tuple[list[tuple[int, ...]], _CutModel] | None = None

    def run(self, inputs: dict[str, Any]) -> Any:
        return self._named(self._request.infer(self._in_order(inputs)).to_tuple())

    def start(self) -> Self:
        if not self._model.get_sinks():
            return self
        fresh = copy.copy(self)
        fresh._request = self._request.get_compiled_model().create_infer_request()
        return fresh

    def step(self, inputs: dict[str, Any], visit: Visit) -> Any:
        if self._model.get_sinks():
            raise NotImplementedError("a model with state cannot be run op by op")
        values = dict(enumerate(self._in_order(inputs)))
        shapes = [value.shape for value in values.values()]
        if self._cut is None or self._cut[0] != shapes:
            self._cut = shapes, _CutModel(self._model, shapes, self._compile)
        cut = self._cut[1]
        last_readers = {number: piece for piece in cut.pieces for number in piece.reads}
        for piece in cut.pieces:
            sources = [name for number in piece.reads for name in cut.names[number]]
            results = piece.request.infer([values[number] for number in piece.reads]).to_tuple()
            for number, value in zip(piece.gives, results, strict=True):
                for name in cut.names[number]:
                    value = visit(name, value, sources)
                values[number] = value
            for number in piece.reads:
                if last_readers[number] is piece:
                    del values[number]
        return self._named([values[number] for number in cut.outputs])

    def _compile(self, model: Any) -> Any:
        return self._core.compile_model(model, self._device, self._properties).create_infer_request()

    def _in_order(self, inputs: dict[str, Any]) -> list[Any]:
        named = [next((inputs[name] for name in port.names if name in inputs), None) for port in self._model.inputs]
        if all(value is not None for value in named):
            return named
        if len(inputs) != len(named):
            raise ValueError(f"the model takes {[sorted(port.names) for port in self._model.inputs]}, not {[*inputs]}")
        return list(inputs.values())

    def _named(self, outputs: Any) -> Any:
        names = {min(port.names): None for port in self._model.outputs if port.names}
        return dict(zip(names, outputs, strict=True)) if len(names) == len(outputs) else outputs


class _CutModel:
    """A model at fixed input sizes, cut at each named value that depends on the inputs' elements.

    Weights and sizes are left uncut, so that each piece still folds them.
    """

    def __init__(self, whole: Any, shapes: list[tuple[int, ...]], compile: Any) -> None:
        model = whole.clone()
        model.reshape({index: ov.PartialShape(list(shape)) for index, shape in enumerate(shapes)})
        self._compile, self._parameters = compile, model.get_parameters()
        self.names: list[list[str]] = [[] for _ in self._parameters]
        self.pieces: list[_Piece] = []
        self._reads = {parameter.get_instance_id(): {number} for number, parameter in enumerate(self._parameters)}
        self._varying = set(self._reads)

        for node in model.get_ordered_ops():
            if node.get_type_name() not in ("Parameter", "Result"):
                self._pass(node)
        self.outputs = []
        for result in model.get_results():
            source = result.input_value(0)
            self.outputs += self._add_piece([source], self._reads[source.get_node().get_instance_id()], named=False)

    def _pass(self, node: Any) -> None:
        sources = [value.get_node().get_instance_id() for value in node.input_values()]
        reads = self._reads[node.get_instance_id()] = set().union(*(self._reads[source] for source in sources))
        is_known_size = node.get_type_name() == "ShapeOf" and node.get_input_partial_shape(0).is_static
        if is_known_size or self._varying.isdisjoint(sources):
            return
        self._varying.add(node.get_instance_id())
        outputs = [output for output in node.outputs() if output.names and _can_cut(output)]
        readers = [output.get_target_inputs() for output in outputs]
        for number, targets in zip(self._add_piece(outputs, reads) if outputs else [], readers, strict=True):
            for target in targets:
                target.replace_source_output(self._parameters[number].output(0))

    def _add_piece(self, outputs: list[Any], reads: set[int], named: bool = True) -> list[int]:
        numbers = list(range(len(self._parameters), len(self._parameters) + len(outputs)))
        piece = ov.Model([opset13.result(output) for output in outputs], [self._parameters[n] for n in sorted(reads)])
        self.pieces.append(_Piece(self._compile(piece), sorted(reads), numbers))
        for number, output in zip(numbers, outputs, strict=True):
            parameter = opset13.parameter(output.get_partial_shape(), output.get_element_type())
            self._parameters.append(parameter)
            self.names.append(sorted(output.names) if named else [])
            self._reads[parameter.get_instance_id()] = {number}
            self._varying.add(parameter.get_instance_id())
        return numbers


def _can_cut(output: Any) -> bool:
    return bool(output.get_partial_shape().rank.is_static) and output.get_element_type().to_string() in NUMPY_TYPES
