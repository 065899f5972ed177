"""A few of the generated programs. docs/converting.md says how to run thousands."""

import re
import subprocess
import sys

import pytest
import torch


@pytest.mark.parametrize(
    ("forms", "count"), [(["script", "trace", "onnx"], 100), (["pt2"], 12), (["functional"], 3)], ids=str
)
def test_programs_give_what_eager_pytorch_gives(root, forms, count):
    command = [sys.executable, "-m", "tools.programs", "--count", str(count), "--forms", *forms]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    # Refusing everything would give no wrong result either.
    (same,) = re.findall(r"^same +([\d ]+)$", done.stdout, re.MULTILINE)
    assert all(int(calls) > 2 * count for calls in same.split()), done.stdout


def test_the_rule_catches_small_errors_and_misplaced_nan(root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    from tools.programs.program import Input, Program
    from tools.programs.reference import Reference

    program = Program(0, (Input("x", "float32", (4,)),), ("y = x.tanh().log()",), ("y",), {}, {})
    reference = Reference(program, [torch.tensor([0.5, 1.0, -1.0, 0.0])])
    want = reference.results["output 0"]
    assert reference.difference({"output 0": want * (1 + 1e-6)}) is None
    for wrong in (want * (1 + 1e-3), want.nan_to_num(0, neginf=-torch.inf), want.double(), want[:3]):
        assert reference.difference({"output 0": wrong})
