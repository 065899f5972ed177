"""Models that torch.ao, an export, torchao and ONNX Runtime have quantized."""

import copy

import numpy as np
import onnx
import pytest
import torch
import torch.ao.nn.quantized as nnq
import torch.ao.quantization as ao
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from onnxruntime import quantization
from torch import nn

import lockstep as ls

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def kernels_of(lockstep, model="model.lks"):
    return [step["op"] for step in lockstep.report("bench", model, "--runs", 1)["steps"]]


def convert_and_compare(lockstep, path, net, *inputs, atol=0.0):
    assert lockstep.report("convert", path)["verdict"] in ("exact", "close", "rounding")
    wanted = net(*inputs)
    for got, want in zip(
        lockstep.run("model.lks", inputs).values(), wanted if isinstance(wanted, tuple) else [wanted], strict=True
    ):
        torch.testing.assert_close(got, want, atol=atol, rtol=1e-5 if atol else 0)


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.enter, self.leave, self.sum = ao.QuantStub(), ao.DeQuantStub(), nnq.FloatFunctional()
        self.stem = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
        self.depthwise, self.mix = nn.Conv2d(width, width, 3, padding=1, groups=width), nn.Conv2d(width, width, 1)
        self.head = nn.Linear(width, 40)

    def forward(self, x):
        x = F.max_pool2d(self.stem(self.enter(x)), 2)
        x = self.sum.add_relu(self.mix(self.depthwise(x)), x)
        return self.leave(self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))), self.leave(x)


def calibrated(net, x, per_channel=True):
    net = ao.fuse_modules(net.eval(), [["stem.0", "stem.1", "stem.2"]])
    net.qconfig = ao.get_default_qconfig("x86") if per_channel else ao.default_qconfig
    ao.prepare(net, inplace=True)(x)
    return ao.convert(net)


@pytest.mark.parametrize(("form", "per_channel"), [("trace", True), ("script", False)])
def test_a_static_network_runs_on_integer_kernels(lockstep, save_model, form, per_channel):
    x = torch.randn(2, 3, 8, 8)
    net = calibrated(Residual(16), x, per_channel)
    lockstep("convert", save_model(net, x, form=form), "--input", "f32[n=2,3,8,8]")
    for got, want in zip(lockstep.run("model.lks", [x]).values(), net(x), strict=True):
        assert (got != want).float().mean() < 0.02
    steps = kernels_of(lockstep)
    assert (steps.count("fused_integer_conv"), steps.count("quantized_add"), steps.count("fused_integer_matmul")) == (
        3,
        1,
        1,
    )


def test_values_on_a_step_are_near_ties_and_a_wrong_grid_is_located(lockstep, save_model):
    x = torch.randn(4, 3, 64, 64)
    net = calibrated(Residual(32), x)
    lockstep("convert", save_model(net, x), "--trials", 2)
    for name, change in [("scale", lambda scale: scale * 1.002), ("zero_point", lambda zero: zero + 40)]:
        wrong = copy.deepcopy(net)
        setattr(wrong.depthwise, name, change(getattr(wrong.depthwise, name)))
        report = lockstep.report("verify", "model.pt", save_model(wrong, x, name="wrong.pt"), "--trials", 1, exit=1)
        assert report["first_divergence"]["module"] == "depthwise"


def test_near_ties_and_faults_of_a_live_static_network():
    x = torch.randn(4, 3, 128, 128)
    net = calibrated(Residual(32), x)
    assert ls.verify(net, inputs=x).data["rule"] == "near tie"
    wrong = copy.deepcopy(net)
    wrong.depthwise.scale *= 1.002
    assert ls.verify(net, wrong, inputs=x).data["first_divergence"]["module"] == "depthwise"


def test_one_wrong_code_that_lies_on_no_step_is_a_mismatch(lockstep, save_model):
    net, x = (
        nn.Sequential(nnq.Quantize(0.0731, 64, torch.quint8), nnq.Linear(16, 1000), nnq.DeQuantize()),
        torch.randn(1, 16),
    )
    weight, bias = torch.quantize_per_tensor(torch.randn(1000, 16) / 5, 0.0071, 0, torch.qint8), torch.randn(1000) / 10
    net[1].scale, net[1].zero_point = 0.0413, 128
    for name, error in [("a.pt", 0), ("b.pt", 0.0413)]:
        net[1].set_weight_bias(weight, bias + error * (torch.arange(1000) == 7))
        save_model(net, x, name=name)
    assert lockstep.report("verify", "a.pt", "b.pt", exit=1)["first_divergence"]["module"] == "1"


def test_each_operator_on_quantized_tensors(lockstep, save_model):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.line, self.volume = nnq.Conv1d(4, 3, 2, padding=1), nnq.Conv3d(2, 2, 2)
            self.up = nnq.ConvTranspose2d(4, 2, 3, stride=2, output_padding=1)
            self.wide = nnq.Conv2d(4, 32, 1)
            for layer in (self.line, self.volume, self.up, self.wide):
                weight = torch.quantize_per_tensor(torch.randn(layer.weight().shape), 0.031, 0, torch.qint8)
                layer.set_weight_bias(weight, torch.randn(layer.out_channels))
                layer.scale, layer.zero_point = 0.113, 61
            self.register_buffer("stored", torch.quantize_per_tensor(torch.randn(6), 0.021, 100, torch.quint8))
            self.gain, self.shift = torch.rand(4) + 0.5, torch.randn(4)

        def forward(self, x):
            ops, grid = torch.ops.quantized, (0.0437, 90)
            q = torch.quantize_per_tensor(x, 0.0571, 61, torch.quint8)
            changed = q.clone()
            changed[:, 1:].relu_()
            results = [
                *(self.line(q[:, :, 0]), self.volume(q.reshape(2, 2, 2, 6, 6)), self.up(q), changed),
                *(ops.add(q, q.transpose(2, 3), *grid), ops.mul(q, self.stored, *grid), ops.matmul(q, q, 0.171, 120)),
                *(ops.add_scalar(q, number) for number in (0.7, 9.0, -30.0)),
                *(ops.mul_scalar(q, number) for number in (1.7, -0.3)),
                *(ops.cat([q, changed], 1, *grid), torch.cat([q, changed], 2), q.chunk(2, 1)[1]),
                ops.batch_norm2d(q, self.gain, self.shift, self.shift, self.gain, 1e-5, *grid),
                ops.group_norm(q, 2, self.gain, self.shift, 1e-5, *grid),
                ops.instance_norm(q, self.gain, self.shift, 1e-5, *grid),
                ops.layer_norm(q, [6], None, None, 1e-5, *grid),
                *(ops.hardswish(q, *grid), ops.elu(q, *grid, 0.7), ops.leaky_relu(q, 0.13, False, *grid), ops.relu6(q)),
                *(ops.softmax(q, 1, 1 / 256, 0), q.sigmoid(), q.tanh(), F.hardsigmoid(q), F.gelu(q), F.hardtanh(q)),
                *(F.avg_pool2d(q, 2), F.avg_pool2d(q, 3, 2, 1), F.adaptive_avg_pool2d(q, 3), q.mean((2, 3))),
                *(
                    F.interpolate(q, scale_factor=2),
                    F.interpolate(q, scale_factor=2, mode="bilinear"),
                    F.pad(q, (1, 1)),
                ),
                F.avg_pool2d(self.wide(q), 2),
                torch.quantize_per_tensor((x * 8).round() / 4, 0.5, 9, torch.quint8),
                torch.quantize_per_channel(x, self.gain.double() / 50, torch.arange(4), 1, torch.qint8),
            ]
            return tuple(result.dequantize() for result in results)

    net, x = Net().eval(), torch.randn(2, 4, 6, 6)
    lockstep("convert", save_model(net, x))


@pytest.mark.parametrize("scale", [0.1, 0.125])
@pytest.mark.parametrize("zero", [60, 61])
def test_round_scales_put_many_values_on_a_half_step(lockstep, save_model, scale, zero):
    class Net(nn.Module):
        def forward(self, x):
            ops, q = torch.ops.quantized, torch.quantize_per_tensor(x, scale, 62, torch.quint8)
            grid = (2 * scale, zero)
            results = ops.add(q, q.t(), *grid), ops.mul(q, q.t(), *grid), ops.hardswish(q, *grid)
            results += ops.leaky_relu(q, 0.1, False, *grid), F.leaky_relu(q, 0.5), ops.cat([q, q], 1, *grid)
            results += q.view(50, 25, 2).mean(2), q.view(2, 25, 50).mean(0)
            return tuple(result.dequantize() for result in results)

    net, x = Net(), 3 * torch.randn(50, 50)
    lockstep("convert", save_model(net, x))
    for got, want in zip(lockstep.run("model.lks", [x]).values(), net(x), strict=True):
        torch.testing.assert_close(got, want, rtol=0, atol=2.001 * scale)


def test_a_conversion_is_not_steered_to_where_pytorchs_sums_overflow(lockstep, save_model):
    class Wide(Residual):
        def forward(self, x):
            return self.leave(self.depthwise(self.stem(self.enter(x))))

    x = torch.randn(2, 3, 16, 16)
    lockstep("convert", save_model(calibrated(Wide(128), 1.5 * x), x))


def test_averages_round_their_ties_as_pytorch_does(lockstep, save_model):
    class Net(nn.Module):
        def forward(self, x):
            tensors = [torch.quantize_per_tensor(x, 0.0571, zero, torch.quint8) for zero in (60, 61)]
            return tuple(F.avg_pool2d(q, 2).dequantize() for q in tensors)

    net, x = Net(), torch.randn(2, 4, 6, 6)
    convert_and_compare(lockstep, save_model(net, x), net, x)


def test_many_ties_in_a_pooling_beside_a_few_in_a_fused_convolution(lockstep, save_model):
    class Pooled(Residual):
        def forward(self, x):
            return self.leave(F.avg_pool2d(self.mix(self.depthwise(self.stem(self.enter(x)))), 2))

    x = torch.randn(2, 3, 128, 128)
    net = calibrated(Pooled(12), x)
    net.mix.zero_point |= 1
    assert lockstep.report("convert", save_model(net, x))["rule"] == "near tie"


def test_an_operator_without_a_quantized_form_is_refused(lockstep, save_model):
    class Net(nn.Module):
        def forward(self, x):
            return torch.quantize_per_tensor(x, 0.1, 3, torch.quint8).topk(2)[0].dequantize()

    assert "not supported on a quantized tensor" in lockstep("convert", save_model(Net(), torch.ones(4)), exit=3).stderr


class Recurrent(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.lstm = nn.LSTM(8, size, num_layers=2, bidirectional=True, batch_first=True)
        self.gru, self.head = nn.GRU(8, size), nn.Linear(2 * size, 40)
        self.lstm_cell, self.gru_cell, self.cell = nn.LSTMCell(8, size), nn.GRUCell(8, size), nn.RNNCell(8, size)

    def forward(self, x):
        y, (h, c) = self.lstm(x)
        return self.head(y), h, c, self.gru(x)[0], self.lstm_cell(x[0])[1], self.gru_cell(x[0]), self.cell(x[0])


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_dynamic_recurrent_layers(lockstep, save_model, dtype):
    layers = {nn.Linear, nn.LSTM, nn.GRU} | ({nn.LSTMCell, nn.GRUCell, nn.RNNCell} if dtype == torch.qint8 else set())
    net, x = ao.quantize_dynamic(Recurrent(6).eval(), layers, dtype), torch.randn(2, 3, 8)
    convert_and_compare(lockstep, save_model(net, x), net, x, atol=1e-5)


@pytest.mark.parametrize("steps", ["20", "steps=20"])
def test_a_state_that_falls_on_a_step_is_a_near_tie(lockstep, save_model, steps):
    net = ao.quantize_dynamic(nn.Sequential(nn.LSTM(8, 256)).eval())
    lockstep("convert", save_model(net, torch.randn(20, 32, 8)), "--input", f"f32[{steps},32,8]")


def test_sharp_attention_between_dynamic_layers(lockstep, save_model):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.heads, self.out = nn.ModuleList(nn.Linear(128, 128) for _ in range(3)), nn.Linear(128, 128)

        def forward(self, x):
            heads = [head(8 * x).view(2, 100, 4, 32).transpose(1, 2) for head in self.heads]
            return F.layer_norm(x + self.out(F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)), [128])

    net = ao.quantize_dynamic(nn.Sequential(Block(), Block(), Block()).eval())
    assert lockstep.report("convert", save_model(net, torch.randn(2, 100, 128)))["rule"] == "near tie"


def test_quantized_tables(lockstep, save_model):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.rows, self.bags = nn.Embedding(20, 8), nn.EmbeddingBag(20, 8, mode="sum", include_last_offset=True)

        def forward(self, ids):
            return self.rows(ids), self.bags(ids.flatten(), torch.tensor([0, 2, 12]))

    config = ao.float_qparams_weight_only_qconfig
    net, ids = ao.quantize_dynamic(Net().eval(), {"rows": config, "bags": config}), torch.randint(20, (3, 4))
    convert_and_compare(lockstep, save_model(net, ids), net, ids, atol=1e-5)


def test_the_decomposed_operators_of_an_export(lockstep, save_model):
    ops, byte = torch.ops.quantized_decomposed, (-128, 127, torch.int8)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.codes, self.scales = torch.randint(-8, 8, (5, 16), dtype=torch.int8), torch.rand(5, 2) / 10
            self.zeros = torch.randint(-3, 4, (5, 2))

        def forward(self, x):
            fixed = ops.dequantize_per_tensor(
                ops.quantize_per_tensor(x, 0.03, 5, -100, 100, torch.int8), 0.03, 5, *byte
            )
            results = [
                F.linear(fixed, ops.dequantize_per_channel(self.codes, self.scales[:, 0], None, 0, *byte)),
                F.linear(x, ops.dequantize_per_channel_group(self.codes, self.scales, self.zeros, *byte, 8, x.dtype)),
                ops.quantize_per_channel(x, self.scales[:, 1], self.zeros[:, 0], 0, *byte),
                ops.quantize_per_channel_group(x, self.scales, self.zeros, *byte, 8),
            ]
            for choose in (ops.choose_qparams.tensor, ops.choose_qparams_symmetric.tensor):
                grid = choose(x, -128, 127, 1e-7, torch.int8)
                results.append(
                    ops.dequantize_per_tensor.tensor(ops.quantize_per_tensor.tensor(x, *grid, *byte), *grid, *byte)
                )
            grid = ops.choose_qparams_per_token_asymmetric(x, torch.int8)
            results.append(ops.dequantize_per_token(ops.quantize_per_token(x, *grid, *byte), *grid, *byte, x.dtype))
            return tuple(results)

    net, x = Net(), torch.randn(5, 16)
    convert_and_compare(lockstep, save_model(net, x, form="pt2"), net, x, atol=1e-5)
    assert {"fused_integer_matmul", "dequantized_linear"} <= set(kernels_of(lockstep))


def test_weights_that_pytorch_has_packed_in_four_bits(lockstep, save_model):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.codes = torch.ops.aten._convert_weight_to_int4pack_for_cpu(
                torch.randint(16, (80, 64), dtype=torch.int32), 1
            )
            self.grid = torch.rand(2, 80, 2) / 10 + 0.01

        def forward(self, x):
            return torch.ops.aten._weight_int4pack_mm_for_cpu(x, self.codes, 32, self.grid)

    net, x = Net(), torch.randn(3, 64)
    convert_and_compare(lockstep, save_model(net, x, form="pt2"), net, x, atol=1e-5)
    assert kernels_of(lockstep) == ["dequantized_linear"]


@pytest.mark.parametrize(
    ("config", "kernel", "size"),
    [
        ("int8", "dequantized_linear", 0.3),
        ("int4", "dequantized_linear", 0.2),
        ("dynamic", "integer_matmul", 0.3),
        ("both", "dequantized_linear", 0.2),
    ],
)
def test_torchao(lockstep, save_model, config, kernel, size):
    configs = pytest.importorskip("torchao.quantization")
    groups = torch.int4, configs.PerGroup(32)
    net, x = nn.Sequential(nn.Linear(512, 256)).eval(), torch.randn(2, 3, 512)
    made = {
        "int8": configs.Int8WeightOnlyConfig(),
        "int4": configs.IntxWeightOnlyConfig(*groups),
        "dynamic": configs.Int8DynamicActivationInt8WeightConfig(),
        "both": configs.Int8DynamicActivationIntxWeightConfig(*groups),
    }
    configs.quantize_(net, made[config])
    convert_and_compare(lockstep, save_model(net, x, form="pt2"), net, x, atol=1e-5)
    assert kernel in kernels_of(lockstep)
    assert (lockstep.folder / "model.lks").stat().st_size < size * 512 * 256 * 4


def test_near_ties_of_a_live_module_that_quantizes_its_activations():
    configs = pytest.importorskip("torchao.quantization")
    net = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(256, 256), nn.GELU(), nn.LayerNorm(256))))
    configs.quantize_(net.eval(), configs.Int8DynamicActivationInt8WeightConfig())
    assert ls.verify(net, inputs=torch.randn(512, 256)).data["rule"] == "near tie"


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
def test_both_forms_of_onnx_reach_the_same_kernels(lockstep, save_model, form):
    class Reader(quantization.CalibrationDataReader):
        rest = iter([{"x": np.random.default_rng(0).standard_normal((2, 3, 32, 32), np.float32)}])

        def get_next(self):
            return next(self.rest, None)

    source = save_model(
        Residual(16).eval(), torch.randn(2, 3, 32, 32), form="onnx", name="float.onnx", input_names=["x"]
    )
    quantization.quantize_static(source, lockstep.folder / "model.onnx", Reader(), quant_format=form, per_channel=True)
    lockstep("convert", "model.onnx")
    steps = kernels_of(lockstep)
    assert (steps.count("fused_integer_conv"), steps.count("quantized_add"), steps.count("fused_integer_matmul")) == (
        3,
        1,
        1,
    )


def test_a_static_network_is_written_as_pairs(lockstep, save_model):
    x = torch.randn(2, 3, 8, 8)
    lockstep("convert", save_model(calibrated(Residual(16), x), x), "--to", "onnx", "--min-sqnr", 30)
    graph = onnx.load(lockstep.folder / "model.onnx").graph
    makers = {output: node.op_type for node in graph.node for output in node.output}
    operands = [makers[name] for node in graph.node if node.op_type == "Conv" for name in node.input[:2]]
    assert operands == ["DequantizeLinear"] * 6
