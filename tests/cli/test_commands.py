"""The commands as a script meets them: exit codes, streams, reports, and what is left on disk."""

import json
import os
import pty
import re
import resource
import signal
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

X = np.array([[-1, 0, 2], [3, -4, 5]], dtype=np.float32)
COMMANDS = ["convert", "verify", "run", "inspect", "bench", "batch", "merge", "ops", "selftest", "completion"]


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([1.0, 2.0, 3.0]))
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls += 1
        return x * x * self.weight + self.calls


@pytest.fixture
def relu(lockstep, save_onnx):
    """relu.onnx, relu.lks and x.npy."""
    save_onnx("y = Relu(x)", "relu.onnx")
    lockstep("convert", "relu.onnx", "--no-verify")
    np.save(lockstep.folder / "x.npy", X)
    return "relu.lks"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(lockstep, command):
    assert command in lockstep("--help").stdout
    assert re.search(rf"Examples:\n.*lockstep {command}", lockstep(command, "--help").stdout)


def test_the_manual_names_every_option(lockstep, root):
    manual = (root / "docs/commands.md").read_text() + (root / "docs/batch.md").read_text()
    options = set(re.findall(r"--[a-z][a-z0-9-]+", lockstep("completion", "bash").stdout))
    assert {option for option in options if not re.search(rf"{option}\b(?!-)", manual)} == set()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "a command is needed"),
        ("covert", "covert is not a command"),
        ("convert", "MODEL is required"),
        ("convert relu.onnx --frobnicate", "--frobnicate"),
        ("convert relu.onnx --rtol -1", "--rtol takes a number from 0 up, not '-1'"),
        ("convert relu.onnx --atol nan", "--atol takes a number"),
        ("convert relu.onnx --trials 0", "--trials takes a whole number from 1"),
        ("convert relu.onnx --grad 3", "--grad takes 1 or 2"),
        ("convert relu.onnx --wrt all", "--grad"),
        ("convert relu.onnx --no-verify --rtol 1", "--no-verify cannot go with"),
        ("convert relu.onnx --disable-pass nope", "no pass named nope"),
        ("convert relu.onnx -o relu.onnx", "would replace relu.onnx"),
        ("convert relu.onnx --json relu.onnx", "would replace relu.onnx"),
        ("convert relu.onnx -o nowhere/a.lks", "the folder nowhere does not exist"),
        ("convert relu.lks -o other.lks", "converted model already"),
        ("verify relu.lks", "cannot be the reference"),
        ("verify relu.onnx --engine onnxruntime", "there is none"),
        ("verify relu.onnx relu.lks --engine onnxruntime", "needs an ONNX model"),
        ("run relu.onnx --inputs x.npy -o out", "lockstep convert"),
        ("run relu.lks -o out", "input x is missing"),
        ("run relu.lks --inputs x.npy -o out --state-out out", "two results"),
        ("run relu.lks --state x.npy -o x.npy", "would replace x.npy"),
        ("run relu.lks --inputs x.npy -o out --device abacus", "abacus"),
        ("batch . -o out --shard 2/2", "I/N"),
    ],
)
def test_a_wrong_argument_is_named_and_changes_nothing(lockstep, relu, arguments, words):
    before = {path: path.read_bytes() for path in lockstep.folder.iterdir()}
    done = lockstep(*arguments.split(), exit=2)
    assert words in done.stderr
    assert done.stdout == ""
    assert {path: path.read_bytes() for path in lockstep.folder.iterdir()} == before


def test_convert_keeps_the_old_file_unless_it_passes(lockstep, relu):
    (lockstep.folder / "out.lks").write_text("old")
    np.save(lockstep.folder / "y.npy", np.maximum(X, 0) + 1)
    checked = ["convert", "relu.onnx", "-o", "out.lks", "--inputs", "x.npy", "--expect", "y.npy"]
    report = lockstep.report(*checked, "--junit", "junit.xml", exit=1)
    assert (report["verdict"], report["written"], report["outputs"][0]["max_abs"]) == ("mismatch", None, 1)
    assert ElementTree.parse(lockstep.folder / "junit.xml").find(".//failure") is not None
    assert (lockstep.folder / "out.lks").read_text() == "old"

    assert lockstep.report(*checked, "--atol", "1.5")["tolerance"] == {"rtol": 0, "atol": 1.5, "source": "user"}
    written = lockstep.report("inspect", "out.lks")
    assert written["graph"] == lockstep.report("inspect", relu)["graph"]
    assert (written["verified"]["against"], written["verified"]["tolerance"]["atol"]) == ("recorded outputs", 1.5)


def test_a_failure_replaces_the_reports_of_an_earlier_pass(lockstep, relu):
    reports = ["--json", "report.json", "--junit", "junit.xml", "--html", "page.html"]
    assert lockstep("verify", "relu.onnx", "--quiet", *reports).stdout == ""
    lockstep("verify", "gone.onnx", *reports, exit=2)
    report = json.loads((lockstep.folder / "report.json").read_text())
    assert (report["schema"], report["exit"], report["verdict"]) == (1, 2, None)
    assert "gone.onnx" in ElementTree.parse(lockstep.folder / "junit.xml").find(".//error").get("message")
    assert "gone.onnx" in (lockstep.folder / "page.html").read_text()


@pytest.mark.parametrize("command", ["convert", "verify", "inspect"])
def test_every_unsupported_operator_is_listed(lockstep, save_onnx, command):
    model = save_onnx("a = com.example.Blur(x) b = com.example.Blur(a) y = com.example.Sharpen(b)")
    unsupported = lockstep.report(command, model, exit=3)["unsupported"]
    assert [(entry["op"], entry["count"]) for entry in unsupported] == [
        ("com.example::Blur", 2),
        ("com.example::Sharpen", 1),
    ]
    assert names_in(lockstep.folder) == ["model.onnx"]


def test_verify_takes_the_inputs_from_whichever_file_states_them(lockstep, relu, save_model):
    script = save_model(torch.nn.ReLU(), form="script")
    assert lockstep.report("verify", script, relu)["verdict"] == "exact"
    assert lockstep.report("verify", "relu.onnx", script, "--input", "x=f32[n=4,3]")["verdict"] == "exact"


def test_run_carries_state_and_takes_gradients(lockstep, save_model):
    lockstep("convert", save_model(Counter(), form="script"), "--no-verify", "--input", "f32[3]")
    x = torch.tensor([1.0, 2.0, 3.0])
    assert lockstep.run("model.lks", [x], "--state-out", "state")["0"].tolist() == [2, 9, 28]
    assert lockstep.run("model.lks", {"x": x}, "--state", "state", "--state-out", "state")["0"].tolist() == [3, 10, 29]

    np.save(lockstep.folder / "weights.npy", np.array([1, 0, 2], dtype=np.float32))
    outputs = lockstep.run(
        "model.lks", [x], "--state", "state", "--grad", 1, "--wrt", "all", "--cotangents", "weights.npy"
    )
    expected = {"0": [4, 11, 30], "grad.x": [2, 0, 36], "grad.weight": [1, 0, 18]}
    assert {name: value.tolist() for name, value in outputs.items()} == expected


def test_run_loads_no_framework(lockstep, relu):
    loaded = lockstep("run", relu, "--inputs", "x.npy", "-o", "out", env={**os.environ, "LD_DEBUG": "files"}).stderr
    assert "liblockstep.so" in loaded
    assert not re.search(r"libtorch|libonnx|libcudart", loaded)


def test_inspect_shows_what_it_can_without_inputs(lockstep, save_model):
    model = save_model(Counter(), form="script")
    report = lockstep.report("inspect", model)
    assert (report["needs_inputs"], report["arguments"]) == (True, [{"name": "x", "type": "Tensor"}])
    assert {"op": "aten::mul", "count": 2} in report["operators"]

    report = lockstep.report("inspect", model, "--input", "f32[n=2,3]")
    assert report["outputs"] == [{"name": "0", "type": "f32[n,3]"}]
    assert report["state"] == [{"name": "calls", "type": "f32[1]"}]
    assert "mul" in report["graph"]


def test_bench_times_each_step_at_the_sizes_asked_for(lockstep, relu):
    report = lockstep.report("bench", relu, "--input", "f32[7,3]", "--runs", 9, "--trace", "trace.json")
    assert report["runs"] == 9
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert [(step["type"], step["origin"]["op"]) for step in report["steps"]] == [("f32[7,3]", "onnx::Relu")]
    (event,) = json.loads((lockstep.folder / "trace.json").read_text())["traceEvents"]
    assert (event["ph"], event["ts"], event["args"]) == ("X", 0, report["steps"][0])


def test_ops_lists_dtypes_and_source_operators(lockstep):
    report = lockstep.report("ops", "logcumsumexp")
    assert set(report["ops"][0]["dtypes"]["cpu"]) == {"f16", "bf16", "f32", "f64"}
    assert "aten::logcumsumexp" in report["operators"]


def test_selftest_counts_its_checks(lockstep):
    report = lockstep.report("selftest", "reciprocal", "tanh")
    assert report["checks"] > 0
    assert report["failures"] == []


def on_terminal(lockstep, *arguments, **environment):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [lockstep.path, *arguments], cwd=lockstep.folder, stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as screen:
            try:
                while chunk := screen.read(4096):
                    shown += chunk
            except OSError:  # How a terminal says that its other end is closed.
                pass
    return shown.decode()


def test_colour_and_progress_appear_on_a_terminal_alone(lockstep, relu):
    colour, bar = r"\x1b\[[0-9;]*m", r"\[#*-+\]"
    piped = lockstep("verify", "relu.onnx")
    assert "\x1b" not in piped.stdout
    assert piped.stderr == ""
    shown = on_terminal(lockstep, "verify", "relu.onnx", TERM="xterm")
    assert re.search(colour, shown)
    assert re.search(bar, shown)
    assert not re.search(colour, on_terminal(lockstep, "verify", "relu.onnx", TERM="xterm", NO_COLOR="1"))


def test_a_model_in_a_pipe_is_refused(lockstep):
    assert "is a pipe" in lockstep("inspect", "/dev/stdin", input="", exit=2).stderr


def test_a_name_cannot_control_the_terminal(lockstep):
    assert r"a\x1b[2Jb" in lockstep("inspect", "a\x1b[2Jb", exit=2).stderr


def test_a_full_disk_leaves_nothing(lockstep, relu):
    before = names_in(lockstep.folder)

    def allow_few_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    done = lockstep("convert", "relu.onnx", "-o", "new.lks", "--no-verify", exit=5, preexec_fn=allow_few_bytes)
    assert "cannot write new.lks" in done.stderr
    assert names_in(lockstep.folder) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(lockstep, relu, number):
    before = names_in(lockstep.folder)
    command = [lockstep.path, "convert", "relu.onnx", "-o", "new.lks", "--trials", "10000", "--input", "f32[20000,3]"]

    def has_unfinished_file():
        try:
            return any(path.stat().st_size for path in lockstep.folder.glob(".lockstep-*"))
        except FileNotFoundError:
            return False

    # A test run in the background inherits an ignored SIGINT.
    with subprocess.Popen(
        command, cwd=lockstep.folder, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not has_unfinished_file():
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode == -number
    assert names_in(lockstep.folder) == before


@pytest.mark.parametrize(
    ("line", "expected"),
    [("lockstep ve", "verify"), ("lockstep run --sta", "--state --state-out"), ("lockstep verify --wrt p", "params")],
)
def test_bash_completes(lockstep, line, expected):
    script = lockstep("completion", "bash").stdout
    script += f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}; _lockstep; echo ${{COMPREPLY[*]}}"
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.strip() == expected
