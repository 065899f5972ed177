"""`convert --precision`, with each result measured against PyTorch on inputs that the conversion has not seen."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import lockstep as ls


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def sqnr(wanted, given):
    return float(20 * (wanted.norm() / (given - wanted).norm()).log10())


def perceptron(depth=4, width=128):
    net = nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.ReLU())))[:-1]
    for layer in net[::2]:
        nn.init.kaiming_normal_(layer.weight)
    return net.eval().requires_grad_(False)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(3, 32, 3), nn.Linear(32, 16)
        self.body = nn.Sequential(nn.Conv2d(32, 32, 3, 1, 1, groups=2), nn.BatchNorm2d(32), nn.ReLU())
        self.body.extend([nn.Conv2d(32, 32, 3, 1, 1, bias=False), nn.BatchNorm2d(32)])
        for norm in self.body[1], self.body[4]:
            for values in norm.weight.data, norm.bias.data, norm.running_mean:
                values.normal_()

    def forward(self, x):
        x = self.stem(x).relu()
        return self.head((self.body(x) + x).relu().mean((2, 3)))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.mix = nn.Embedding(300, 128), nn.Linear(128, 128)

    def forward(self, ids):
        x = self.mix(self.table(ids))[:, None]
        return F.linear(F.scaled_dot_product_attention(x, x, x)[:, 0], self.table.weight)


SUBJECTS = {
    "perceptron": (perceptron, lambda: torch.randn(8, 128)),
    "residual": (Residual, lambda: torch.rand(2, 3, 8, 8)),
    "tied": (Tied, lambda: torch.randint(300, (2, 12))),
}


@pytest.fixture
def save_examples(tmp_path):
    def save(examples):
        (tmp_path / "data").mkdir()
        for index, example in enumerate(examples):
            np.save(tmp_path / "data" / f"{index}.npy", example.numpy())
        return "--inputs", "data"

    return save


def run(lockstep, name, x):
    if name.endswith(".lks"):
        return next(iter(lockstep.run(name, [x]).values()))
    session = onnxruntime.InferenceSession(lockstep.folder / name)
    return torch.as_tensor(session.run(None, {session.get_inputs()[0].name: x.numpy()})[0])


def kept(report, *keys):
    return [tuple(layer[key] for key in keys) for layer in report["precision"]["kept"]]


@pytest.mark.parametrize("output", ["out.lks", "out.onnx"])
@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.parametrize(
    ("precision", "decibels", "share"), [("f16", 50, 0.51), ("bf16", 33, 0.51), ("int8", 25, 0.29), ("int4", 10, 0.19)]
)
def test_each_precision(lockstep, save_model, save_examples, subject, precision, decibels, share, output):
    make, draw = SUBJECTS[subject]
    net, x = make().eval().requires_grad_(False), draw()
    arguments = ("--precision", precision, "--min-sqnr", decibels, *save_examples(draw() for _ in range(12)))
    report = lockstep.report("convert", save_model(net, x), "-o", output, *arguments)
    y = run(lockstep, output, x)
    assert report["verdict"] == "close" and not kept(report) and y.dtype == torch.float32
    assert decibels < sqnr(net(x), y) < 90
    wide = sum(weight.nbytes for weight in net.parameters())
    assert report["precision"]["after"]["weight_bytes"] < share * wide
    # ONNX holds a tied weight in both layouts.
    copies = 2 if (subject, output) == ("tied", "out.onnx") else 1
    assert (lockstep.folder / output).stat().st_size < copies * share * wide + 8000


def test_onnx_has_the_pairs_that_its_runtime_makes_integer_kernels_of(lockstep, save_model, save_examples, tmp_path):
    def operators_after_optimization():
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        onnxruntime.InferenceSession(tmp_path / "model.onnx", options)
        return [node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node]

    budget = ("--to", "onnx", "--min-sqnr", 5, "--precision")
    source = save_model(Residual().eval(), torch.rand(2, 3, 8, 8))
    lockstep("convert", source, *budget, "int8", *save_examples(torch.rand(6, 2, 3, 8, 8)))
    assert operators_after_optimization().count("QLinearConv") == 3
    net = nn.Sequential(*(nn.Linear(128, 128, bias=False) for _ in range(4)))
    lockstep("convert", save_model(net, torch.randn(8, 128)), *budget, "int4")
    assert operators_after_optimization().count("MatMulNBits") == 4
    lockstep("verify", "model.pt", "model.onnx", "--min-sqnr", 5)


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.usual, self.rare = nn.Linear(64, 64), nn.Linear(64, 64)
        self.rare.bias.data += 300

    def forward(self, x):
        if x.mean() > 1:
            y = self.rare(x)
            return y - y.mean(-1, keepdim=True)
        return self.usual(x)


def test_examples_that_only_calibrate_must_meet_the_budget_too(lockstep, save_model, save_examples):
    inputs = save_examples([torch.randn(4, 64) + (2 if index in (1, 5) else 0) for index in range(12)])
    source = save_model(Branching(), form="script")
    report = lockstep.report("convert", source, "--precision", "bf16", "--min-sqnr", 40, *inputs)
    assert [layer["module"] for layer in report["precision"]["kept"]] == ["rare"]
    lockstep("verify", source, "model.lks", "--min-sqnr", 40, *inputs)


def test_the_check_shares_no_example_with_calibration_or_search(lockstep, save_model, save_examples):
    examples = [*torch.randn(12, 8, 128)]
    arguments = ("--precision", "int8", "--min-sqnr", 20, *save_examples([*examples, examples[1]]))
    report = lockstep.report("convert", save_model(perceptron(), examples[0]), *arguments)
    calibrated, searched = (set(report["precision"][key]) for key in ("calibrated_on", "searched_on"))
    checked = {trial["values"] for trial in report["trials"]}
    assert (len(calibrated), len(searched), len(checked)) == (4, 2, 6)
    assert calibrated | searched | checked == {f"data/{index}.npy" for index in range(12)}


def test_an_example_beyond_the_calibration_fails_the_check(lockstep, save_model, save_examples, tmp_path):
    examples = torch.randn(8, 8, 128)
    examples[4] *= 20
    arguments = ("--precision", "int8", "--min-sqnr", 20, *save_examples(examples))
    said = lockstep("convert", save_model(perceptron(), examples[0]), *arguments, exit=1).stdout
    assert "met in the search, but not in the check" in said and not (tmp_path / "model.lks").exists()


def test_a_budget_that_no_layer_meets_writes_nothing(lockstep, save_model, tmp_path):
    (tmp_path / "model.lks").write_text("kept")
    source = save_model(perceptron(), torch.randn(8, 128))
    report = lockstep.report("convert", source, "--precision", "int4", "--min-sqnr", 80, exit=1)
    assert report["verdict"] == "mismatch" and (tmp_path / "model.lks").read_text() == "kept"


def test_overflow_and_underflow_stay_wide_and_are_named(lockstep, save_model):
    net, x = perceptron(8), torch.randn(8, 128)
    net[2].weight *= 1e5
    net[4].weight /= 1e5
    net[8].weight *= 1e-6
    net[8].bias *= 1e-6
    net[10].weight *= 1e4
    net[10].bias *= 1e-2
    net[12].weight *= 1e2
    report = lockstep.report("convert", save_model(net, x), "--precision", "f16", "--min-sqnr", 50)
    assert sorted(kept(report, "module", "cause")) == [
        ("10", "underflow"),
        ("2", "overflow"),
        ("4", "overflow"),
        ("8", "underflow"),
    ]
    assert sqnr(net(x), run(lockstep, "model.lks", x)) > 50


@pytest.mark.parametrize(("precision", "decibels"), [("int8", 22), ("int4", 12)])
def test_the_one_layer_that_loses_most_is_kept(lockstep, save_model, save_examples, precision, decibels):
    net = perceptron(6)
    # Its input there is always 0, but the weights set each row's scale.
    net[2].bias[::16], net[4].weight[:, ::16] = -100, 300
    arguments = ("--precision", precision, "--min-sqnr", decibels, *save_examples(torch.randn(24, 8, 128)))
    report = lockstep.report("convert", save_model(net, torch.randn(8, 128)), *arguments)
    assert kept(report, "module", "kept_as") == [("4", "f32")]
    assert report["precision"]["narrowest"]["sqnr"] < decibels < report["precision"]["after"]["sqnr"]


def test_outlying_channels_do_not_take_all_the_levels(lockstep, save_model, save_examples):
    net, sizes = perceptron(1), torch.ones(128).index_fill(0, torch.tensor([5, 70]), 60)
    net[0].weight /= sizes
    examples = torch.randn(13, 8, 128) * sizes
    arguments = ("--precision", "int8", "--min-sqnr", 0, *save_examples(examples[1:]))
    lockstep("convert", save_model(net, examples[0]), *arguments)
    # With one step for all channels it would be about 8 dB.
    assert sqnr(net(examples[0]), run(lockstep, "model.lks", examples[0])) > 20


def test_channels_that_take_turns_at_standing_out_are_not_clipped(lockstep, save_model, save_examples):
    net, examples = perceptron(1), torch.rand(13, 1, 128) / 10
    for index, example in enumerate(examples):
        example[0, index] = 6 + index % 3
    arguments = ("--precision", "int8", "--min-sqnr", 0, *save_examples(examples[:12]))
    lockstep("convert", save_model(net, examples[0]), *arguments)
    x = examples[12] * 1.5
    assert sqnr(net(x), run(lockstep, "model.lks", x)) > 25


class RareBranch(nn.Module):
    def __init__(self):
        super().__init__()
        self.usual, self.rare = nn.Linear(32, 32), nn.Linear(32, 32)
        self.register_buffer("total", torch.zeros(32))

    def forward(self, x):
        for _ in range(int(x.abs().max())):
            x = self.usual(x) if bool(x.sum() < 1e4) else self.rare(x)
        self.total += x.mean(0)
        return x + self.total


@pytest.mark.parametrize("precision", ["f16", "int8"])
def test_loops_state_and_a_branch_that_no_example_takes(lockstep, save_model, save_examples, precision):
    arguments = ("--precision", precision, "--min-sqnr", 25, *save_examples(torch.randn(12, 8, 32)))
    report = lockstep.report("convert", save_model(RareBranch().requires_grad_(False), form="script"), *arguments)
    assert kept(report, "module", "cause") == [("rare", "unreached")]


class RunningSum(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter, self.leave = nn.Linear(64, 64), nn.Linear(64, 64)
        self.register_buffer("total", torch.zeros(4, 64))

    def forward(self, x):
        self.total += self.enter(x).relu()
        return self.leave(self.total)


def test_state_may_outgrow_what_the_examples_made_of_it(lockstep, save_model, save_examples):
    net = RunningSum().requires_grad_(False)
    arguments = ("--precision", "int8", "--min-sqnr", 10, *save_examples(torch.randn(12, 4, 64)))
    lockstep("convert", save_model(net, form="script"), *arguments)
    model = ls.load(lockstep.folder / "model.lks")
    assert min(sqnr(net(x), model(x)) for x in torch.randn(200, 4, 64)) > 35


def test_small_examples_are_not_given_up_for_large_ones(lockstep, save_model, save_examples):
    net, examples = perceptron(2), torch.randn(30, 4, 128)
    for layer in net[::2]:
        layer.bias.zero_()
    examples[torch.arange(30) % 5 < 3] *= 100
    lockstep("convert", save_model(net, examples[0]), "--precision", "int8", "--min-sqnr", 25, *save_examples(examples))
    x = torch.randn(4, 128)
    assert sqnr(net(x), run(lockstep, "model.lks", x)) > 25


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(8, 8)
        self.register_buffer("rates", torch.rand(1, 8))

    def forward(self, x):
        return self.mix(x) + (torch.arange(x.size(0)).float()[:, None] @ self.rates).sin()


def test_positions_keep_their_bits_beyond_the_examples_sizes(lockstep, save_model, save_examples):
    net, long = Positions().requires_grad_(False), torch.randn(5000, 8)
    arguments = ("--input", "f32[n=4,8]", "--precision", "bf16", "--min-sqnr", 30, *save_examples(torch.randn(6, 4, 8)))
    lockstep("convert", save_model(net, form="script"), *arguments)
    assert sqnr(net(long), run(lockstep, "model.lks", long)) > 35


def test_without_real_examples_no_range_is_calibrated(lockstep, save_model):
    net, x = perceptron(), torch.randn(8, 128)
    assert "only the weights" in lockstep("convert", save_model(net, x), "--precision", "int8", "--min-sqnr", 25).stdout
    assert sqnr(net(x * 100), run(lockstep, "model.lks", x * 100)) > 25


@pytest.mark.parametrize("rule", [("--min-top1", 0.9), ("--min-cosine", 0.999), ("--atol", 0.15)])
def test_any_rule_of_the_users_is_a_budget(lockstep, save_model, save_examples, rule):
    examples = torch.randn(24, 32, 128)
    lockstep("convert", save_model(perceptron(), examples[0]))
    report = lockstep.report(
        "convert", "model.lks", "-o", "b.lks", "--precision", "int4", *rule, *save_examples(examples)
    )
    assert report["verdict"] == "close" and kept(report)


def test_a_live_module_and_a_data_set_that_is_read_once(tmp_path):
    import lockstep

    net, x = perceptron(), 5 + torch.rand(3, 128)
    dataset = (5 + torch.rand(4, 128) for _ in range(20))
    report = lockstep.convert(net, tmp_path / "net.lks", dataset=dataset, precision="int8", min_sqnr=25)
    assert report and not kept(report.data) and len(report.data["precision"]["calibrated_on"]) == 7
    assert sqnr(net(x), torch.as_tensor(lockstep.load(report.written)(x))) > 25


def test_a_batch_narrows_each_model(lockstep, save_model, save_examples, tmp_path):
    source = save_model(perceptron(), torch.randn(8, 128), name="models/a.pt")
    arguments = ("--precision", "int8", "--min-sqnr", 20, *save_examples(torch.randn(6, 8, 128)))
    (model,) = lockstep.report("batch", "models", "-o", "out", *arguments)["models"]
    assert (tmp_path / "out" / model["output"]).stat().st_size < 0.35 * source.stat().st_size


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["f16"], "needs a budget"),
        (["int2"], "f16 or bf16 or int8 or int4"),
        (["f16", "--no-verify"], "cannot go with"),
        (["f16", "--min-sqnr", 20], "no product, convolution or table"),
    ],
)
def test_bad_arguments(lockstep, save_onnx, arguments, words):
    assert words in lockstep("convert", save_onnx("y = Relu(x)"), "--precision", *arguments, exit=2).stderr
