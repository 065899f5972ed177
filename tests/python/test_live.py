"""Modules and functions that run in the caller's process."""

import copy
import functools

import numpy as np
import pytest
import torch
from support.live_modules import mlp, module_of
from torch import nn

import lockstep as ls

pytestmark = pytest.mark.usefixtures("seeded")


def nudged(module, name):
    twin = copy.deepcopy(module)
    twin.get_parameter(name).data *= 1.002
    return twin


def through_numpy(self, x):
    return self.body(torch.from_numpy(np.sin(x.detach().numpy())))


def test_a_capture_that_differs_from_its_module_is_not_written(tmp_path):
    net = module_of(lambda self, x: x + 1 if torch.compiler.is_exporting() else x + 2)
    with pytest.raises(ls.VerificationError) as failed:
        ls.convert(net, tmp_path / "m.lks", inputs=torch.randn(4, 8), capture="export")
    assert failed.value.report.data["outputs"][0]["max_abs"] == pytest.approx(1, abs=1e-5)
    assert failed.value.report.data["first_divergence"]["cause"] == "capture"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("dtype", "kept"), [(torch.int64, 1), (torch.bool, 1), (torch.bool, 0)])
def test_a_way_that_only_an_unpadded_batch_takes_is_tried(dtype, kept):
    def forward(self, x, mask):
        is_unpadded = not torch.compiler.is_exporting() and mask.eq(kept).all()
        return x + 1 if is_unpadded else x * mask

    inputs = (torch.randn(4, 8), (torch.arange(32).view(4, 8).lt(29) == kept).to(dtype))
    report = ls.verify(module_of(forward), inputs=inputs, capture="export")
    assert report.verdict == "mismatch" and "without padding" in report.data["trials"][-1]["values"]


def masked_frames(x):
    """The last frame that is kept lies on the threshold, and float64 puts it on the other side."""
    return (x * (torch.arange(x.shape[1]) * 0.01 <= 0.35)[:, None]).sum(1)


def two_masks(x):
    places = torch.arange(4)
    first, second = places < 3, places < 2
    return ((x * first).exp() + (x * second).sin()).sum(1)


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: two_masks(x.float()),
        lambda self, x: masked_frames(x * torch.tensor(0.5)),
        lambda self, x: masked_frames(self.lstm(x)[0]),
        lambda self, x: x[:, : int((torch.ones(x.shape[1]).sum() * 0.01 * 100).item())].sum(1),
    ],
    ids=["a cast", "a constant", "a composed operator", "a size from a float"],
)
def test_a_decision_that_float64_takes_otherwise_is_no_rounding(forward):
    # 40 * 0.01 * 100 is truncated to another number in float32 than in float64.
    lstm, x = nn.LSTM(4, 4, batch_first=True), torch.randn(2, 40, 4) + 1
    reference = module_of(forward, lstm=lstm)
    assert (
        ls.verify(reference, module_of(lambda self, x: forward(self, x) * 1.001, lstm=lstm), inputs=x).verdict
        == "mismatch"
    )
    assert ls.verify(reference, module_of(forward, lstm=lstm), inputs=x)


class Scaled(nn.Module):
    def __init__(self, factor: float):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * int(torch.ones(40).sum() * 0.01 * 100) * self.factor


def test_a_script_s_number_that_float64_truncates_otherwise_is_no_rounding():
    reference, x = torch.jit.script(Scaled(1.0)), torch.randn(4, 8)
    assert ls.verify(reference, torch.jit.script(Scaled(1.001)), inputs=x).verdict == "mismatch"
    assert ls.verify(reference, inputs=x)


@pytest.mark.parametrize("captured", [lambda net, x: net, torch.jit.trace], ids=["live", "traced"])
def test_a_copy_that_only_float64_makes_keeps_that_run(captured):
    def scaled_by(factor):
        def forward(self, x):
            heads = x.transpose(1, 2)
            mixed = nn.functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2)
            mixed = mixed.contiguous()
            return mixed * factor

        return captured(module_of(forward), x)

    x = torch.randn(2, 5, 2, 8)
    report = ls.verify(scaled_by(1.0), scaled_by(1 + 1e-6), inputs=x)
    assert report.verdict == "mismatch" and not report.data["warnings"]


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


def test_a_script_takes_the_place_of_an_export_that_froze_a_counter(tmp_path):
    model = ls.load(ls.convert(Counting(), tmp_path / "m.lks", inputs=torch.randn(4, 8)).written)
    assert [model(torch.ones(4, 8))[0, 0] for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("rows", [1, 4])
def test_a_size_at_which_the_capture_goes_another_way_is_refused(tmp_path, rows):
    net = module_of(lambda self, x: x * 2 if x.shape[1] != 1 else x * 3)
    report = ls.convert(net, tmp_path / "m.lks", inputs=torch.randn(rows, 5), dynamic={0: {0: "rows", 1: "columns"}})
    model = ls.load(report.written)
    assert model(torch.ones(3, 2))[0, 0] == 2
    with pytest.raises(ls.BadInputError, match="something else than its capture"):
        model(torch.ones(3, 1))


def test_modules_that_no_capture_holds_are_located():
    net, x = module_of(through_numpy, body=mlp()), torch.randn(8, 16)
    assert ls.verify(net, copy.deepcopy(net), inputs=x).verdict == "exact"
    found = ls.verify(net, nudged(net, "body.2.weight"), inputs=x).data["first_divergence"]
    assert (found["module"], found["op"]) == ("body.2", "aten::addmm")
    assert found["source"].startswith("test_live.py:")


@pytest.mark.parametrize("wrap", [lambda port: lambda x: port(x), functools.partial], ids=["closure", "partial"])
def test_a_function_that_calls_a_module_is_located(wrap):
    net, x = mlp(), torch.randn(8, 16)
    assert ls.verify(net, wrap(nudged(net, "2.weight")), inputs=x).data["first_divergence"]["module"] == "2"


class TwoWays(nn.Module):
    def forward(self, x):
        return x.cos()

    @torch.jit.export
    def encode(self, tokens):
        return tokens.sin()


def test_another_method_is_the_one_that_runs(tmp_path):
    x = torch.randn(4, 8)
    written = ls.convert(TwoWays(), tmp_path / "m.lks", inputs=x, method="encode").written
    torch.testing.assert_close(ls.load(written)(tokens=x), x.sin())


@pytest.mark.parametrize("x", [torch.randn(8, 3), np.random.default_rng(0).normal(size=(8, 3)).astype("f4")])
def test_a_function_gets_the_examples_types(x):
    def port(parts, scale):
        assert (type(parts["a"]), scale) == (type(x), 3)
        return np.asarray(parts["a"]) * scale

    assert ls.verify(lambda parts, scale: parts["a"] * 3, port, inputs=({"a": x}, 3)).verdict == "exact"
    assert ls.verify(lambda parts, scale: parts["a"] * 4, port, inputs=({"a": x}, 3)).verdict == "mismatch"


def test_a_function_in_pytorch_is_a_yardstick_for_rounding():
    def summed(x):
        return torch.from_numpy(np.cumsum(x.numpy(), 1, dtype="f4"))

    x = torch.randn(2, 4096)
    assert ls.verify(lambda x: x.cumsum(1), summed, inputs=x).verdict == "rounding"
    report = ls.verify(lambda x: x.cumsum(1), module_of(lambda self, x: summed(x)), inputs=x)
    assert report.verdict == "rounding"


def test_sizes_are_outputs_too():
    net = module_of(lambda self, x: (x.sin(), x.shape[0]))
    report = ls.verify(net, inputs=torch.randn(4, 8), dynamic={0: {0: "batch"}})
    assert (report.passed, [output["type"] for output in report.data["outputs"]]) == (True, ["f32[4,8]", "i64[]"])


def test_a_lazy_module_is_refused_before_a_call_changes_it():
    with pytest.raises(ls.BadInputError, match="lazy"):
        ls.verify(nn.LazyLinear(3), inputs=torch.ones(2, 2))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA device")
def test_a_module_on_a_gpu_is_compared_with_one_on_the_host():
    net, x = nn.Sequential(mlp(), nn.BatchNorm1d(4), nn.Dropout()), torch.randn(8, 16)
    assert ls.verify(net, copy.deepcopy(net).cuda(), inputs=x, grad=1).passed
    found = ls.verify(copy.deepcopy(net).cuda(), nudged(net, "0.2.weight"), inputs=x.cuda()).data["first_divergence"]
    assert found["module"] == "0.2"


def test_a_function_beside_a_file_needs_no_example(save_onnx):
    assert ls.verify(save_onnx("y = Relu(x)"), lambda x: np.maximum(x, 0)).verdict == "exact"


def test_the_axes_that_a_file_calls_dynamic_are_tried(save_onnx):
    assert not ls.verify(lambda x: x * (x.shape[0] / 2), save_onnx("y = Identity(x)"), inputs=torch.randn(2, 3))


class Rescaling(nn.Module):
    def forward(self, x):
        if x.max() > 1000:
            x = x / 255
        return x * 2


def test_a_function_around_a_module_steers_the_inputs():
    net, x = Rescaling(), torch.randn(4, 8)
    assert ls.verify(lambda x: net(x), torch.jit.trace(net, x), inputs=x).verdict == "mismatch"
    clamped, plain = nn.Hardtanh(0, 5000), nn.ReLU()
    assert ls.verify(lambda x: clamped(x), lambda x: plain(x), inputs=x).verdict == "mismatch"
    assert ls.verify(torch.relu, lambda x: x.clamp(0, 5000), inputs=x).verdict == "mismatch"
    assert ls.verify(lambda x: net(x), net, inputs=x).verdict == "exact"


def test_a_function_that_keeps_things_never_gets_a_fake_tensor():
    kept = []

    def keep(x):
        kept.append(x)
        return x

    assert ls.verify(lambda x: keep(x) * 2, lambda x: x * 2, inputs=torch.randn(4, 8)).passed
    assert {type(x) for x in kept} == {torch.Tensor}


@pytest.mark.parametrize("rows", [1, 4])
def test_a_branch_on_an_axis_that_the_file_calls_dynamic_is_sought(save_onnx, rows):
    net, x = module_of(lambda self, x: x * 2 if x.shape[0] == 77 else x.relu()), torch.randn(rows, 3)
    assert ls.verify(net, save_onnx("y = Relu(x)"), inputs=x).verdict == "mismatch"
    assert ls.verify(lambda x: net(x), save_onnx("y = Relu(x)"), inputs=x).verdict == "mismatch"
    assert ls.verify(nn.ReLU(), save_onnx("y = Relu(x)"), inputs=x).verdict == "exact"


def test_a_port_that_fails_on_the_examples_layout_is_a_mismatch():
    x = torch.randn(2, 3, 4, 4).to(memory_format=torch.channels_last)
    assert ls.verify(lambda x: x.reshape(2, -1), lambda x: x.view(2, -1), inputs=x).verdict == "mismatch"
    assert ls.verify(nn.Conv2d(3, 4, 3), inputs=x, dynamic={0: {0: "batch"}}, grad=1).passed


@pytest.mark.parametrize("library", [torch.from_numpy, np.asarray])
@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[:, ::2], lambda x: np.lib.stride_tricks.as_strided(x, strides=(0, 8))]
)
def test_the_first_trial_has_the_examples_strides(library, view):
    def strides_of(x):
        return np.asarray(x).strides

    def port(x):
        seen.append((strides_of(x), x.tolist()))
        return x * 2

    x, seen = library(view(np.random.default_rng(0).normal(size=(4, 6)))), []
    assert ls.verify(lambda x: x * 2, port, inputs=x).verdict == "exact"
    assert seen[0] == (strides_of(x), x.tolist())


@pytest.mark.parametrize(
    ("reference", "port", "passes"),
    [
        (lambda x: (x, "cat"), lambda x: (x, "dog"), False),
        (lambda x: (x, "cat"), lambda x: x, False),
        (lambda x: (x, None), lambda x: (None, x), False),
        (lambda x: {"y": x, "label": "cat"}, lambda x: {"label": "cat", "y": x}, True),
        (lambda x: {"y": x, "label": "cat"}, lambda x: (x, "cat"), True),
        (lambda x: (x, None), lambda x: x, True),
    ],
)
@pytest.mark.parametrize("x", [torch.arange(6.0), np.arange(6.0)], ids=["torch", "numpy"])
def test_text_and_none_are_compared(reference, port, passes, x):
    assert ls.verify(reference, port, inputs=x).verdict == ("exact" if passes else "mismatch")


def test_what_the_reference_raises_is_the_cause_of_the_error():
    with pytest.raises(ls.BadInputError, match="ZeroDivisionError") as raised:
        ls.verify(lambda x: 1 // 0, lambda x: x, inputs=torch.ones(2))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_compiled_code_is_what_runs():
    def backend(graph, _):
        return lambda *arguments: [y + 1e-3 for y in graph(*arguments)]

    net, x = mlp(), torch.randn(8, 16)
    hidden = torch.compile(lambda x: x.neg(), backend=backend)
    assert ls.verify(net, torch.compile(net, backend="eager"), inputs=x).verdict == "exact"
    assert ls.verify(net, torch.compile(net, backend=backend), inputs=x).verdict == "mismatch"
    assert ls.verify(lambda x: -x, module_of(lambda self, x: hidden(x)), inputs=x).verdict == "mismatch"


def test_draws_are_replayed_in_the_conversion():
    def forward(self, x):
        noise = torch.randn_like(x) + torch.rand(8) + torch.randint(3, 9, (8,)) + torch.normal(x, 2.0)
        picked = torch.multinomial(x.softmax(1), 2), torch.randperm(5), torch.bernoulli(x.sigmoid())
        return nn.functional.dropout(x, 0.3) + noise, nn.functional.rrelu(x, training=True), *picked

    report = ls.verify(module_of(forward), inputs=torch.randn(6, 8))
    assert report.passed
    assert {site["pinned"] for site in report.data["random_sites"]} == {"replayed"}
    assert not ls.verify(nn.Dropout(0.3), nn.Dropout(0.31), inputs=torch.randn(6, 8))


def test_gradients_are_those_of_the_live_module():
    net, x = mlp(), torch.randn(8, 16)
    report = ls.verify(net, inputs=x, grad=2, wrt="all")
    assert report.passed
    assert "grad2.2.weight" in str(report.data)
    assert not ls.verify(lambda x: x * x, lambda x: x * x.detach(), inputs=x, grad=1)
    assert ls.verify(torch.sin, lambda x: np.sin(x.numpy()), inputs=x, grad=1).verdict == "inconclusive"


def test_a_custom_backward_is_refused_for_good(lockstep, tmp_path):
    class Through(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.round())
        backward = staticmethod(lambda _, upstream: upstream)

    rounded, x = Through.apply, torch.randn(4, 8)
    net = module_of(lambda self, x: rounded(x * 3).sin())
    with pytest.raises(ls.UnsupportedError, match="custom_backward"):
        ls.convert(net, tmp_path / "m.lks", inputs=x, grad=1)
    torch.testing.assert_close(ls.load(ls.convert(net, tmp_path / "m.lks", inputs=x).written)(x), net(x))
    np.save(tmp_path / "x.npy", x)
    assert "custom_backward" in lockstep("run", "m.lks", "--inputs", "x.npy", "-o", "y.st", "--grad", 1, exit=3).stderr


def test_an_operator_in_python_converts_through_its_implementation(tmp_path):
    @torch.library.custom_op("live_tests::gate", mutates_args=())
    def gate(x: torch.Tensor, slope: float) -> torch.Tensor:
        return x * (slope * x).sigmoid()

    @torch.library.custom_op("live_tests::outside", mutates_args=())
    def outside(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.sin(x.numpy()))

    gate.register_fake(lambda x, slope: torch.empty_like(x))
    outside.register_fake(torch.empty_like)
    x = torch.randn(4, 8)
    written = ls.convert(module_of(lambda self, x: gate(x, 1.5)), tmp_path / "m.lks", inputs=x).written
    torch.testing.assert_close(ls.load(written)(x), x * (1.5 * x).sigmoid())
    with pytest.raises(ls.UnsupportedError) as refused:
        ls.verify(module_of(lambda self, x: outside(gate(x, 1.5))), inputs=x)
    assert refused.value.operators == ["live_tests::outside"]


def test_an_example_of_size_one_gives_a_dynamic_axis(tmp_path):
    net, x = mlp(), torch.randn(5, 16)
    report = ls.convert(net, tmp_path / "m.lks", inputs=x[:1], dynamic={0: {0: "batch"}})
    torch.testing.assert_close(ls.load(report.written)(x), net(x))


def test_the_tensors_in_any_object_are_outputs(tmp_path):
    class Cache:
        def __init__(self, keys):
            self.layers, self.is_full = [{"keys": keys}], True

    net = module_of(lambda self, x: {"y": x + 1, "loss": None, "cache": Cache(x * 2)})
    written = ls.convert(net, tmp_path / "m.lks", inputs=torch.randn(4, 8)).written
    assert list(ls.load(written).outputs) == ["y", "cache.layers.0.keys"]


def test_a_narrower_module_gets_its_own_dtype():
    net, x = mlp(), torch.randn(8, 16)
    assert ls.verify(net, copy.deepcopy(net).bfloat16(), inputs=x, atol=0.05).passed
    assert not ls.verify(net, copy.deepcopy(net).bfloat16(), inputs=x, atol=1e-5).passed


def test_a_widened_module_is_wide_inside_and_does_not_know():
    from lockstep._example import Example
    from lockstep._sides.side import Call
    from lockstep._torch.side import TorchSide

    outside = torch.full([3], 3.0)

    def forward(self, x):
        total = torch.zeros(3).add_(x.float() / outside) + torch.arange(3) / 7 + torch.linspace(0, 0.1, 3) * self.plain
        return total + torch.finfo(x.dtype).eps, nn.functional.fractional_max_pool2d(
            self.image, 2, 7, _random_samples=u
        )

    image, u = torch.randn(1, 64, 23, 23).bfloat16(), torch.rand(1, 64, 2).bfloat16()
    net, x = module_of(forward, plain=torch.tensor(5.0), image=image), torch.ones(3)
    instance = TorchSide(net, Example(net, x, {}), is_reference=True).start("f64")
    (_, total), (_, pooled) = instance.call(Call({"x": x}, 0, False, None, lambda *_, **__: None)).outputs
    steps = torch.arange(3, dtype=torch.float64)
    torch.testing.assert_close(total, 1 / 3 + steps / 7 + steps / 4 + 2**-23, rtol=1e-15, atol=0)
    assert torch.equal(pooled, net(x)[1].double())
