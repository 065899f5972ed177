"""`convert --to onnx` as a user calls it, with the file run in ONNX Runtime beside PyTorch."""

import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import nn


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def run(path, *inputs):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    feed = {entry.name: x.numpy() for entry, x in zip(session.get_inputs(), inputs, strict=True)}
    return [torch.as_tensor(y) for y in session.run(None, feed)]


def names(values):
    return [value.name for value in values]


@pytest.fixture
def net():
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(body, nn.Linear(4, 5)).eval()


IMAGES = ("--input", "f32[batch=2,3,8,8]")


@pytest.mark.parametrize("form", ["trace", "pt2", "onnx", "lks"])
def test_every_format_is_written_and_verified(lockstep, save_model, net, tmp_path, form):
    x = torch.randn(2, 3, 8, 8)
    source = save_model(net, x, form="trace" if form == "lks" else form)
    if form == "lks":
        lockstep("convert", source)
        source = source.with_suffix(".lks")
        assert "were chosen" in lockstep("convert", source, "--to", "onnx", *IMAGES, exit=2).stderr
    report = lockstep.report("convert", source, "-o", "out.onnx")
    assert report["verdict"] in ("exact", "close", "rounding") and report["written"] == "out.onnx"
    torch.testing.assert_close(run(tmp_path / "out.onnx", x)[0], net(x))


def test_sizes_modules_and_weights_keep_their_names(lockstep, save_model, net, tmp_path):
    source = save_model(net, torch.randn(2, 3, 8, 8))
    lockstep("convert", source, "--to", "onnx", *IMAGES)
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert [onnx.helper.printable_type(value.type) for value in (*graph.input, *graph.output)] == [
        "FLOAT, batchx3x8x8",
        "FLOAT, batchx5",
    ]
    assert {"/0/0/Conv", "/0/1/BatchNormalization", "/1/Gemm"} <= set(names(graph.node))
    assert set(dict(net.named_parameters())) <= set(names(graph.initializer))
    assert {name for node in graph.node for name in node.output} == set(names([*graph.value_info, *graph.output]))
    x = torch.randn(5, 3, 8, 8)
    torch.testing.assert_close(run(tmp_path / "model.onnx", x)[0], net(x))
    lockstep("verify", source, "model.onnx", *IMAGES)


@pytest.mark.parametrize(
    ("opset", "operators"), [(17, {"Erf", "Softmax"}), (23, {"Gelu", "Attention", "RMSNormalization"})]
)
def test_an_opset_brings_its_operators(lockstep, save_model, tmp_path, opset, operators):
    def layer(x, mask):
        return F.gelu(F.scaled_dot_product_attention(F.rms_norm(x, [4]), x, x, mask))

    x, mask = torch.randn(1, 2, 3, 4), torch.tensor([[True, False, True], [False] * 3, [True] * 3])
    lockstep("convert", save_model(Function(layer), x, mask), "--to", "onnx", "--opset", opset)
    model = onnx.load(tmp_path / "model.onnx")
    assert model.opset_import[0].version == opset and operators <= {node.op_type for node in model.graph.node}
    torch.testing.assert_close(run(tmp_path / "model.onnx", x, mask)[0], layer(x, mask))


def test_every_opset_passes_the_full_check(lockstep, save_onnx, tmp_path):
    source = save_onnx("e = Erf(x) y = ReduceMax <axes = [1]> (e)", signature="(float[n,3] x) => (float[n,1] y)")
    for opset in range(17, 28):
        lockstep("convert", source, "-o", "out.onnx", "--opset", opset, "--no-verify")
        model = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(model, full_check=True)
        assert model.ir_version == onnx.helper.OP_SET_ID_VERSION_MAP.get(("ai.onnx", opset), onnx.IR_VERSION)


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))

    def forward(self, x, log):
        self.total += x
        log.add_(self.total)
        return self.total * 2


def test_state_and_written_inputs_follow_the_models_own(lockstep, save_model, tmp_path):
    lockstep("convert", save_model(Running(), form="script"), "--to", "onnx", "--input", "f32[3]", "--input", "f32[3]")
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert names(graph.input) == ["x", "log", "state.total"]
    assert names(graph.output)[1:] == ["next_state.total", "written.log"]
    state = load_file(tmp_path / "model.onnx.state.safetensors")["state.total"]
    module, log = Running(), torch.zeros(3)
    for x in torch.randn(3, 3):
        y, state, written = run(tmp_path / "model.onnx", x, log.clone(), state)
        torch.testing.assert_close([y, written], [module(x, log), log])


class Halving(nn.Module):
    def forward(self, x):
        steps = [x]
        while float(steps[-1].abs().max()) > 0.1:
            steps.append(steps[-1] / 2)
        return torch.stack(steps) if x.sum() > 0 else x[x < 0].unsqueeze(0)


def test_branches_and_loops_are_kept(lockstep, save_model, tmp_path):
    lockstep("convert", save_model(Halving(), form="script"), "--to", "onnx", "--input", "f32[n=4]")
    for x in (torch.tensor([9.0, -1.0]), torch.tensor([0.05]), torch.tensor([-3.0, 1.0, -2.0])):
        torch.testing.assert_close(run(tmp_path / "model.onnx", x)[0], Halving()(x))


def test_the_file_computes_gradients(lockstep, save_model, net, tmp_path):
    x = torch.randn(2, 3, 8, 8)
    lockstep("convert", save_model(net, x), "--to", "onnx", "--grad", 2, "--wrt", "all", *IMAGES)
    leaves = [x.clone().requires_grad_(), *net.parameters()]
    first = torch.autograd.grad(net(leaves[0]).sum(), leaves, create_graph=True)
    second = torch.autograd.grad(sum(g.square().sum() for g in first), leaves, materialize_grads=True)
    torch.testing.assert_close(run(tmp_path / "model.onnx", x)[1:], [*first, *second], rtol=1e-3, atol=1e-4)
    assert "grad2.1.weight" in names(onnx.load(tmp_path / "model.onnx").graph.output)


def test_draws_are_replayed_for_the_verdict_and_fresh_in_a_run(lockstep, save_model, tmp_path):
    def noisy(x):
        pooled = F.fractional_max_pool2d(x, 2, output_size=5)
        return pooled + torch.randn_like(pooled), F.dropout(x, 0.25), torch.multinomial(x[0, 0].exp(), 3, True)

    x = torch.ones(8, 8, 9, 9)
    lockstep("convert", save_model(Function(noisy), x), "--to", "onnx", "--input", "f32[n=2,8,9,9]")
    pooled, dropped, _ = run(tmp_path / "model.onnx", x)
    assert (pooled - 1).std() == pytest.approx(1, abs=0.15)
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.05)


def test_complex_numbers_inside_a_model(lockstep, save_model, tmp_path):
    def filtered(x):
        spectrum = torch.fft.rfft(x)
        return torch.fft.irfft(F.pad(spectrum[:, 1:] * 1j, (1, 0)).flip(0), x.size(1))

    lockstep("convert", save_model(Function(filtered), torch.randn(2, 16)), "--to", "onnx", "--input", "f32[2,n=16]")
    x = torch.randn(2, 201)
    torch.testing.assert_close(run(tmp_path / "model.onnx", x)[0], filtered(x))


@pytest.mark.parametrize(
    "reader", [torch.log, torch.reciprocal, lambda p: (p + 1e-12).log(), lambda p: p / p.sum(-1, keepdim=True)]
)
def test_a_sigmoid_keeps_the_tail_that_its_reader_magnifies(lockstep, save_model, tmp_path, reader):
    x = torch.tensor([[-18.0, -25.0, -20.0]])
    lockstep("convert", save_model(Function(lambda x: reader(x.sigmoid())), x), "--to", "onnx")
    torch.testing.assert_close(run(tmp_path / "model.onnx", x)[0], reader(x.sigmoid()))


def test_integers_beyond_31_bits_keep_their_order(lockstep, save_model, tmp_path):
    def extremes(a):
        return a.amax(1), a.amin(0), a.clamp(5, 2**30), torch.maximum(a, a.flip(0)), torch.minimum(a, a.flip(1))

    a = torch.randint(-(2**32), 2**32, (16, 16)) + torch.tensor([0, 0, 2**62, -(2**62)]).repeat(4).unsqueeze(1)
    lockstep("convert", save_model(Function(extremes), a), "--to", "onnx")
    torch.testing.assert_close(run(tmp_path / "model.onnx", a), extremes(a))


def test_narrow_weights_stay_narrow_in_the_file(lockstep, save_model, tmp_path):
    layer, x = nn.Conv2d(64, 64, 3).bfloat16(), torch.randn(1, 64, 4, 4)
    net = Function(layer)
    net.forward = lambda x: layer(x.bfloat16()).float()
    lockstep("convert", save_model(net, x), "--to", "onnx")
    assert (tmp_path / "model.onnx").stat().st_size < 1.1 * layer.weight.nbytes


def test_all_that_cannot_be_written_is_listed(lockstep, save_model, tmp_path):
    source = save_model(Function(lambda x: torch.igamma(x, x) + torch.poisson(x)), torch.rand(3))
    said = lockstep("convert", source, "--to", "onnx", exit=3).stderr
    assert "aten::igamma" in said and "aten::poisson" in said
    assert list(tmp_path.iterdir()) == [source]


def test_a_file_that_fails_does_not_replace_the_last_one(lockstep, save_onnx, tmp_path):
    save_file({"x": torch.tensor([[1.0, 2.0, 3.0]])}, tmp_path / "in.st")
    save_file({"y": torch.tensor([[1.0, 2.0, 4.0]])}, tmp_path / "out.st")
    (tmp_path / "old.onnx").write_text("kept")
    lockstep("convert", save_onnx("y = Relu(x)"), "-o", "old.onnx", "--inputs", "in.st", "--expect", "out.st", exit=1)
    assert (tmp_path / "old.onnx").read_text() == "kept"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--to", "onnx"], "would replace"),
        (["--opset", 18], "--opset needs --to onnx"),
        (["-o", "out.onnx", "--opset", 16], "from 17 to"),
        (["-o", "out.onnx", "--grad", 1, "--cotangents", "model.onnx"], "outputs' sum"),
    ],
)
def test_bad_arguments(lockstep, save_onnx, arguments, words):
    assert words in lockstep("convert", save_onnx("y = Relu(x)"), *arguments, exit=2).stderr


def test_a_batch_writes_each_file_with_its_state(lockstep, save_model, save_onnx, tmp_path):
    save_model(Running(), form="script", name="models/running.pt")
    save_onnx("y = Relu(x)", name="models/relu.onnx")
    (tmp_path / "models/list.txt").write_text("running.pt --input f32[3] --input f32[3]\nrelu.onnx\n")
    batch = ("batch", "models/list.txt", "-o", "out", "--to", "onnx")
    outputs = [model["output"] for model in lockstep.report(*batch)["models"]]
    assert all(name.endswith(".onnx") for name in outputs)
    assert run(tmp_path / "out" / outputs[1], torch.tensor([[-1.0, 2.0, 0.0]]))[0].tolist() == [[0, 2, 0]]
    (tmp_path / "out" / f"{outputs[0]}.state.safetensors").unlink()
    assert [model["cached"] for model in lockstep.report(*batch)["models"]] == [False, True]


def test_a_live_module_from_python(net, tmp_path):
    import lockstep

    x = torch.randn(2, 3, 8, 8)
    report = lockstep.convert(net, tmp_path / "net.model", inputs=x, to="onnx", opset=20)
    assert report and onnx.load(report.written, format="protobuf").opset_import[0].version == 20
    torch.testing.assert_close(run(report.written, x)[0], net(x))
