"""TorchScript files: their signatures, their state and where their operators came from."""

from collections import OrderedDict
from enum import Enum
from typing import NamedTuple

import pytest
import torch
from torch import Tensor, nn


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


class Scaler:
    def __init__(self, factor: float) -> None:
        self.factor = factor

    def apply(self, x: Tensor) -> Tensor:
        self.factor += 1
        return x * self.factor


class Arguments(nn.Module):
    def forward(
        self, batch: dict[str, list[Tensor]], steps: int, scale: float = 2.0, bias: Tensor | None = None
    ) -> Pair:
        x, scaler = torch.cat(batch["parts"]), Scaler(scale)
        for _ in range(steps):
            x = scaler.apply(x)
        return Pair(x if bias is None else x + bias, x.max())

    @torch.jit.export
    def negate(self, x: Tensor) -> Tensor:
        return -x


def test_nested_plain_and_run_time_arguments(lockstep, save_model):
    model = save_model(Arguments(), form="script")
    specs = ["batch.parts.1=f32[m=3]", "batch.parts.0=f32[n=2]", "steps=i64[]:0..4", "scale=1"]
    lockstep("convert", model, "-o", "m.lks", *(word for spec in specs for word in ("--input", spec)))
    inputs = {"batch.parts.0": torch.tensor([1.0]), "batch.parts.1": torch.tensor([2.0]), "steps": torch.tensor(3)}
    outputs = lockstep.run("m.lks", inputs)
    assert {name: value.tolist() for name, value in outputs.items()} == {"low": [24.0, 48.0], "high": 48.0}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--input", "f32[2]", "--input", "1"], "by its path"),
        (["--input", "batch.parts.0=f32[2]"], "steps is missing"),
        (["--input", "batch.parts.1=f32[2]", "--input", "1"], "item 0"),
        (["--input", "batch.parts.0=f32[2]", "--input", "steps=0.5"], "has the type int"),
        (["--method", "absent"], "negate"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(lockstep, save_model, arguments, words):
    assert words in lockstep("verify", save_model(Arguments(), form="script"), *arguments, exit=2).stderr


def test_another_method(lockstep, save_model):
    lockstep(
        "convert", save_model(Arguments(), form="script"), "-o", "m.lks", "--method", "negate", "--input", "f32[2]"
    )
    assert lockstep.run("m.lks", [torch.tensor([1.0, -2.0])])["0"].tolist() == [-1.0, 2.0]


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Picks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2)])

    def forward(self, x: Tensor, picks: Tensor) -> Tensor:
        for pick in picks:
            layer: Layer = self.layers[int(pick)]
            x = torch.jit.wait(torch.jit.fork(self.layers[1], layer.forward(x)))
        return x


def test_the_data_picks_a_module(lockstep, save_model):
    lockstep("verify", save_model(Picks(), form="script"), "--input", "f32[40,2]", "--input", "i64[n=9]:0..3")


class Remembers(nn.Module):
    first: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(2))
        self.register_buffer("untouched", torch.ones(2))
        self.history, self.first, self.calls = torch.zeros(0, 2), None, 0

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, int]:
        first = self.first
        if first is None:
            first = x[0].clone()
            self.first = first
        self.total[1:] += x.sum()
        self.history = torch.cat([self.history, x])
        self.calls += 1
        return self.history - first, self.total + self.untouched, self.calls


def test_what_forward_changes_becomes_state(lockstep, save_model):
    from safetensors.torch import load_file

    module = Remembers()
    lockstep("convert", save_model(module, form="script"), "-o", "m.lks", "--input", "f32[n=2,2]")
    for call, x in enumerate([torch.randn(1, 2), torch.randn(3, 2)]):
        state = ["--state", "state0.st"] if call else []
        got = lockstep.run("m.lks", [x], *state, "--state-out", f"state{call}.st")
        torch.testing.assert_close(list(got.values()), [torch.as_tensor(value) for value in module(x)])
    assert set(load_file(lockstep.folder / "state1.st")) == {"total", "history", "calls", "first", "first.is_set"}


class FillsCaches(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("seen", torch.empty(0))
        self.register_buffer("angles", torch.empty(0))
        self.longest = 0

    def forward(self, x: Tensor) -> Tensor:
        if x.size(0) > self.longest:
            self.longest = x.size(0)
            self.angles = torch.outer(torch.arange(self.longest), torch.tensor([1.0, 0.5]))
        self.seen = torch.cat([self.seen, x])
        return x * self.angles[: x.size(0)] + self.seen.sum(0)


def test_state_can_start_as_an_empty_tensor_of_another_rank(lockstep, save_model):
    module = FillsCaches()
    lockstep("convert", save_model(module, form="script"), "-o", "m.lks", "--input", "f32[n=3,2]")
    for call, x in enumerate(torch.randn(rows, 2) for rows in (2, 5, 1)):
        state = ["--state", f"state{call - 1}.st"] if call else []
        torch.testing.assert_close(lockstep.run("m.lks", [x], *state, "--state-out", f"state{call}.st")["0"], module(x))


HALVES = torch.full([2], 0.5)


class HasATensorDefault(nn.Module):
    def forward(self, x: Tensor, scale: Tensor = HALVES) -> Tensor:
        return x * scale


def test_an_argument_can_default_to_a_tensor(lockstep, save_model):
    lockstep("convert", save_model(HasATensorDefault(), form="script"), "-o", "m.lks", "--input", "f32[2]")
    assert lockstep.run("m.lks", [torch.tensor([2.0, 6.0])])["0"].tolist() == [1.0, 3.0]


class Boxes:
    def __init__(self, corners: Tensor, scale: float) -> None:
        self.corners = corners
        self.scale = scale


class Rescales(nn.Module):
    def forward(self, boxes: Boxes) -> Boxes:
        return Boxes(boxes.corners * boxes.scale, boxes.scale + 1)


def test_an_instance_of_a_script_class_goes_in_and_out_by_its_fields(lockstep, save_model):
    specs = ["--input", "boxes.corners=f32[n=2]", "--input", "boxes.scale=3"]
    lockstep("convert", save_model(Rescales(), form="script"), "-o", "m.lks", *specs, "--grad", 1, "--layers")
    outputs = lockstep.run("m.lks", {"boxes.corners": torch.tensor([2.0])})
    assert {name: value.tolist() for name, value in outputs.items()} == {"corners": [6.0], "scale": 4.0}


class Sign(Enum):
    PLUS = 1
    MINUS = 2


class ComparesEnums(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autograd.profiler.record_function("sign"):
            sign = Sign.PLUS if x.sum() > 0 else Sign.MINUS
        return x * 2 if sign == Sign.MINUS else x


def test_the_data_picks_a_member_of_an_enum(lockstep, save_model):
    lockstep("convert", save_model(ComparesEnums(), form="script"), "-o", "m.lks", "--input", "f32[1]")
    assert [lockstep.run("m.lks", [torch.tensor([x])])["0"].item() for x in (1.0, -1.0)] == [1.0, -2.0]


class Autocasts(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return torch.mm(x, x)


@pytest.mark.parametrize("form", ["script", "pt2"])
def test_autocast_casts(lockstep, save_model, form):
    x = torch.randn(3, 3)
    lockstep("convert", save_model(Autocasts(), x, form=form), "-o", "m.lks", "--input", "f32[3,3]")
    torch.testing.assert_close(lockstep.run("m.lks", [x])["0"], Autocasts()(x))


class Odd(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch._dirichlet_grad(x, x, x)


@pytest.mark.parametrize("form", ["trace", "script", "pt2"])
def test_an_unsupported_operator_is_placed_in_the_users_model(lockstep, save_model, form):
    net = nn.Sequential(OrderedDict(body=nn.Sequential(nn.Sigmoid(), Odd())))
    message = lockstep("verify", save_model(net, torch.ones(2), form=form), "--input", "f32[2]", exit=3).stderr
    assert f"body.1 (aten::_dirichlet_grad), test_torchscript.py:{Odd.forward.__code__.co_firstlineno + 1}" in message


class Sums(nn.Module):
    def forward(self, named: dict[str, Tensor], pair: tuple[Tensor, Tensor]) -> Tensor:
        return named["x"] + pair[0] * pair[1]


def test_a_trace_states_its_nested_inputs_and_torch_save_gives_them(lockstep, save_model):
    named, pair = {"x": torch.randn(2, 3)}, (torch.randn(3), torch.arange(6).reshape(3, 2).t())
    model = save_model(Sums(), named, pair)
    assert lockstep.report("verify", model)["verdict"] in ("exact", "close")
    torch.save(OrderedDict(named=named, pair=pair), lockstep.folder / "inputs.pt")
    torch.save([Sums()(named, pair)], lockstep.folder / "outputs.pt")
    assert lockstep.report("verify", model, "--inputs", "inputs.pt", "--expect", "outputs.pt")["verdict"] in (
        "exact",
        "close",
    )


def test_a_pickle_of_inputs_cannot_name_a_class(lockstep, save_model):
    torch.save([Odd()], lockstep.folder / "inputs.pt")
    assert (
        "pickled Python class"
        in lockstep("verify", save_model(nn.ReLU(), torch.ones(2)), "--inputs", "inputs.pt", exit=2).stderr
    )
