"""What a copy says of itself, and how it meets a LibTorch that it was not built for."""

import os
import subprocess

import torch


def beside_libtorch(folder, major, minor, patch):
    """An environment in which LibTorch gives this as its version."""
    packed = major << 56 | minor << 48 | patch << 40
    (folder / "version.c").write_text(f"unsigned long aoti_torch_abi_version(void) {{ return {packed}ul; }}")
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-o", "version.so", "version.c"], cwd=folder, check=True)
    return {**os.environ, "LD_PRELOAD": str(folder / "version.so")}


def test_the_version_lists_what_the_copy_has(lockstep):
    facts = dict(line.split(": ") for line in lockstep("--version").stdout.splitlines()[1:])
    assert facts["formats"] == "Lockstep, TorchScript, torch.export, ONNX"
    assert f"libtorch {torch.__version__.split('+')[0]}" in facts["engines"]
    assert facts["devices"].startswith("cpu")


def test_another_release_of_libtorch_is_refused_in_words(lockstep, save_model, save_onnx):
    env = beside_libtorch(lockstep.folder, 2, 1, 2)
    assert (
        "but it finds 2.1.2" in lockstep("verify", save_model(torch.nn.ReLU(), torch.ones(2)), exit=2, env=env).stderr
    )
    assert "formats: Lockstep, ONNX\n" in lockstep("--version", env=env).stdout
    lockstep("verify", save_onnx("y = Relu(x)"), env=env)


def test_a_report_names_the_libtorch_that_ran(lockstep, save_model):
    major, minor = map(int, torch.__version__.split(".")[:2])
    env = beside_libtorch(lockstep.folder, major, minor, 77)
    model = save_model(torch.nn.ReLU(), torch.ones(20))
    assert f"LibTorch {major}.{minor}.77" in lockstep("verify", model, "--json", "-", env=env).stdout
