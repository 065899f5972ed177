"""Builds the two plug-in samples against an installed Lockstep, and runs them."""

import os
import shutil
import subprocess
import sys

import pytest
import torch

SPEC = ("--input", "f32[n=2,7,3]")


class Sample:
    """A copy of a sample with its own build folder."""

    def __init__(self, source, folder, installed):
        self.source, self.build = shutil.copytree(source, folder / "source"), folder / "build"
        compiler = [f"-DCMAKE_CUDA_HOST_COMPILER={os.environ['CXX']}"] if "CXX" in os.environ else []
        self.cmake("-S", self.source, "-B", self.build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}", *compiler)
        self.cmake("--build", self.build)
        self.library = shutil.copy(self.build / f"lib{source.name}.so", folder)

    @staticmethod
    def cmake(*arguments):
        done = subprocess.run(["cmake", *map(str, arguments)], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    def changed(self, name, old, new):
        """The plug-in, built with one change to one file."""
        path = self.source / name
        text = path.read_text()
        assert text.count(old) == 1
        path.write_text(text.replace(old, new))
        self.cmake("--build", self.build)
        path.write_text(text)
        return self.build / os.path.basename(self.library)


@pytest.fixture(scope="module")
def custom(root, installed, tmp_path_factory):
    sample = Sample(root / "samples/plugins/custom_ops", tmp_path_factory.mktemp("custom"), installed)
    sample.twins, sample.model = sample.build / "libtorch_twins.so", sample.build / "model.pt"
    subprocess.run([sys.executable, sample.source / "make_model.py", sample.twins, sample.model], check=True)
    sample.arguments = (sample.model, *SPEC, "--torch-library", sample.twins)
    return sample


@pytest.fixture(scope="module")
def opencl(root, installed, tmp_path_factory):
    return Sample(root / "samples/plugins/opencl_device", tmp_path_factory.mktemp("opencl"), installed)


@pytest.fixture
def installed_lockstep(lockstep, installed):
    lockstep.path = installed / "bin/lockstep"
    return lockstep


def test_custom_ops_agree_with_their_twins_to_second_order(installed_lockstep, custom):
    report = installed_lockstep.report("verify", *custom.arguments, "--plugin", custom.library, "--grad", 2)
    assert [output["name"] for output in report["outputs"]] == ["0", "grad.x", "grad2.x"]
    installed_lockstep("selftest", "sample_tanh", "sample_axis_sum", "--plugin", custom.library)


def test_the_custom_sum_runs_on_cuda(installed_lockstep, custom):
    if installed_lockstep("selftest", "neg", "--device", "cuda", exit=None).returncode == 2:
        pytest.skip("no GPU")
    on_cuda = ("--plugin", custom.library, "--device", "cuda")
    assert installed_lockstep.report("selftest", "sample_axis_sum", *on_cuda)["checks"] > 0
    installed_lockstep("verify", *custom.arguments, *on_cuda, "--grad", 2)


@pytest.mark.parametrize("result", ["by_upstream[i] = ", "by_y[i] = "])
def test_only_the_second_order_catches_a_wrong_double_backward(installed_lockstep, custom, result):
    broken = ("--plugin", custom.changed("tanh.cpp", result, result + "0.5 * "))
    installed_lockstep("verify", *custom.arguments, *broken, "--grad", 1)
    report = installed_lockstep.report("verify", *custom.arguments, *broken, "--grad", 2, exit=1)
    assert [output["name"] for output in report["outputs"] if output["verdict"] == "mismatch"] == ["grad2.x"]
    assert "second gradient" in installed_lockstep("selftest", "sample_tanh", *broken, exit=1).stdout


def test_a_model_says_which_library_it_needs(installed_lockstep, custom):
    assert "--torch-library" in installed_lockstep("verify", custom.model, *SPEC, exit=None).stderr
    assert "samples::tanh" in installed_lockstep("verify", *custom.arguments, exit=3).stderr
    installed_lockstep("convert", *custom.arguments, "--plugin", custom.library, "-o", "m.lks")
    x = torch.randn(5, 7, 3)
    outputs = installed_lockstep.run("m.lks", [x], "--plugin", custom.library)
    torch.testing.assert_close(outputs["0"], (x.tanh().sum(1) * 0.5).tanh())
    refusal = installed_lockstep("run", "m.lks", "--inputs", "in.st", "-o", "out.st", exit=2)
    assert "plug-in 'custom_ops'" in refusal.stderr


def test_another_interface_version_is_refused_in_words(installed_lockstep, custom):
    future = custom.changed("plugin.cpp", "{.name", "{.interface_version = 999, .name")
    assert "built for version 999" in installed_lockstep("ops", "--plugin", future, exit=2).stderr
    assert "not a Lockstep plug-in" in installed_lockstep("ops", "--plugin", custom.twins, exit=2).stderr


def test_the_opencl_device_passes_the_selftest(installed_lockstep, opencl):
    assert installed_lockstep.report("selftest", "--plugin", opencl.library, "--device", "opencl")["checks"] >= 12


class PartlyPorted(torch.nn.Module):
    def forward(self, x):
        return (x.abs() + 1).reciprocal().mean(1)


def test_what_the_device_lacks_runs_on_the_cpu(installed_lockstep, opencl, save_model):
    model = save_model(PartlyPorted(), torch.randn(2, 7, 3))
    report = installed_lockstep.report(
        "verify", model, *SPEC, "--plugin", opencl.library, "--device", "opencl", "--grad", 1
    )
    assert {"abs", "add"} <= set(report["host_ops"])
    assert not {"reciprocal", "mean", "mul", "neg"} & set(report["host_ops"])


def test_the_selftest_fails_a_dtype_that_the_kernels_get_wrong(installed_lockstep, opencl):
    broken = opencl.changed("device.cpp", "DTypeSet{DType::F16,", "DTypeSet{DType::F16, DType::BF16,")
    report = installed_lockstep.report("selftest", "reciprocal", "--plugin", broken, "--device", "opencl", exit=1)
    assert {failure["dtype"] for failure in report["failures"]} == {"bf16"}


def test_an_engine_from_a_plug_in_runs_a_file_of_its_own(installed_lockstep, root, installed, save_onnx, tmp_path):
    port = Sample(root / "samples/engines/softmax_port", tmp_path, installed)
    for temperature, exit in (("1", 0), ("1.01", 1)):
        (tmp_path / "port.txt").write_text(temperature)
        model = save_onnx("y = Softmax(x)")
        installed_lockstep("verify", model, "port.txt", "--plugin", port.library, "--engine", "softmax", exit=exit)
