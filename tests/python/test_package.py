"""The Python package, in a process that has loaded PyTorch and ONNX Runtime already."""

import os
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime  # noqa: F401
import pytest
import torch

import lockstep as ls
from lockstep.testing import assert_parity

X = np.array([[-1, 0, 2], [3, -4, 5]], dtype=np.float32)


class Nested(torch.nn.Module):
    def forward(self, parts: dict[str, torch.Tensor], scale: float):
        return parts["b"] * scale - parts["a"], parts["a"].sum()


class Counter(torch.nn.Module):
    """Export cannot capture its branch, so it is scripted."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        if bool(x.sum() > 0):
            self.total += x
        return self.total * 2


class Opaque(torch.nn.Module):
    def forward(self, x):
        return x + 1 if np.sum(x.numpy()) > 0 else x


@pytest.fixture
def relu(save_onnx):
    return ls.load(ls.convert(save_onnx("y = Relu(x)"), verify=False).written)


def test_one_version_is_stated_everywhere(root, lockstep):
    assert tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"] == ls.__version__
    assert lockstep("--version").stdout.startswith(f"lockstep {ls.__version__}\n")


def test_a_live_module_converts_with_dynamic_sizes(tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.GELU()).eval()
    report = ls.convert(module, tmp_path / "m.lks", inputs=torch.tensor(X), dynamic={0: {0: "batch"}})
    assert report.passed
    model = ls.load(report.written)
    assert model.inputs == {"input": "f32[batch,3]"}
    x = torch.randn(7, 3, requires_grad=True)
    torch.testing.assert_close(model(x), module(x))


def test_nested_and_plain_arguments(tmp_path):
    parts = {"b": torch.ones(2), "a": torch.arange(2.0)}
    ls.convert(Nested(), tmp_path / "m.lks", inputs=(parts, 3.0))
    difference, total = ls.load(tmp_path / "m.lks")(parts=parts)
    assert (difference.tolist(), total.item()) == ([3, 2], 1)


def test_state_lives_in_the_model(tmp_path):
    module = Counter()
    ls.convert(module, tmp_path / "m.lks", inputs=[torch.ones(3)], verify=False)
    model, ones = ls.load(tmp_path / "m.lks"), np.ones(3, np.float32)
    assert [model(ones)[0], model(ones)[0], model.fork()(ones)[0], model.state["total"][0]] == [2, 4, 6, 2]
    model.state = {"total": 10 * ones}
    assert model(ones)[0] == 22
    model.reset()
    assert model(ones)[0] == 2
    assert module.total.sum() == 0


def test_assert_parity_passes_and_fails(save_onnx):
    assert assert_parity(torch.nn.Tanh(), (torch.tensor(X),), capture="trace", grad=1).passed
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_parity(save_onnx("y = Sqrt(x)"), specs=["f32[2,3]:-2..-1"])


def test_a_module_is_never_traced_unasked():
    with pytest.raises(ls.BadInputError, match="capture='trace'"):
        ls.verify(Opaque(), inputs=torch.ones(2))


def test_each_failure_has_its_exception(save_onnx, tmp_path):
    model = save_onnx("y = Relu(x)")
    report = ls.verify(model, save_onnx("y = Abs(x)", "other.onnx"), inputs=X)
    assert not report
    assert report.verdict == "mismatch"
    assert "mismatch" in str(report)

    np.save(tmp_path / "y.npy", X)
    with pytest.raises(ls.VerificationError) as failed:
        ls.convert(model, inputs=X, expect=tmp_path / "y.npy")
    assert failed.value.report.data["outputs"][0]["max_abs"] == 4
    assert not (tmp_path / "model.lks").exists()

    with pytest.raises(ls.UnsupportedError) as unsupported:
        ls.convert(save_onnx("y = com.example.Blur(x)"))
    assert unsupported.value.operators == ["com.example::Blur"]
    with pytest.raises(ls.BadInputError, match="--rtoll"):
        ls.verify(model, rtoll=1)
    with pytest.raises(ls.BadInputError, match="No such file"):
        ls.load(tmp_path / "none.lks")


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X[::-1], X.astype(">f4"), np.broadcast_to(X[0], (4, 3)), X[:0]])
def test_arrays_of_any_layout_are_read(relu, x):
    y = relu(x)
    assert y.flags.writeable
    np.testing.assert_array_equal(y, np.maximum(x, 0).astype(np.float32), strict=True)


@pytest.mark.parametrize("inputs", [(), (X, X), (X.astype(np.float64),), (X.T,), ("text",), (X.astype(object),)])
def test_inputs_that_do_not_fit_are_refused(relu, inputs):
    with pytest.raises(ls.BadInputError):
        relu(*inputs)


def test_bfloat16_goes_through_dlpack(save_onnx):
    source = save_onnx("y = Cast<to = 16>(x)", signature="(float[n,3] x) => (bfloat16[n,3] y)")
    model = ls.load(ls.convert(source, verify=False).written)
    assert torch.equal(torch.from_dlpack(model(X)), torch.tensor(X).bfloat16())
    assert torch.equal(model(torch.tensor(X)), torch.tensor(X).bfloat16())


def test_threads_share_a_model(relu):
    inputs = [np.full((rows, 3), rows, np.float32) for rows in range(1, 40)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(relu, inputs), strict=True):
            np.testing.assert_array_equal(y, x)


def test_a_call_releases_the_gil(save_onnx):
    source = save_onnx("y = MatMul(x, x)", signature="(double[n,n] x) => (double[n,n] y)")
    model, x = ls.load(ls.convert(source, verify=False).written, threads=1), np.ones((600, 600))
    model(x)  # The first call imports modules, which releases the GIL too.
    thread, interval = threading.Thread(target=lambda: [model(x) for _ in range(10)]), sys.getswitchinterval()
    # With no switch by the clock, this thread goes on while the other lives only if a call lets it.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        assert thread.is_alive()
        thread.join()
    finally:
        sys.setswitchinterval(interval)


def test_running_needs_no_framework_and_copies_no_input(save_onnx, build):
    source = save_onnx("y = ReduceMax(x)", signature="(float[n] x) => (float[1] y)")
    script = f"""
import resource, numpy, lockstep
model, x = lockstep.load({str(ls.convert(source, verify=False).written)!r}), numpy.ones(1 << 26, "f4")
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert model(x) == 1
assert (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 < x.nbytes / 2
loaded = open("/proc/self/maps").read()
assert "libtorch" not in loaded and "libonnx" not in loaded
"""
    # Through a shell, since a direct child would start with this process's peak memory as its own.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", script]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(build / "python")}, check=True)


def test_a_batch_on_dask_outlives_a_killed_worker(save_onnx, tmp_path):
    distributed = pytest.importorskip("distributed")
    for index in range(24):
        save_onnx(f"y = LeakyRelu<alpha = 0.{index + 1}>(x)", f"models/{index:02}.onnx")
    save_onnx("y = com.example.Blur(x)", "models/blur.onnx")
    local = ls.batch(tmp_path / "models", tmp_path / "local", jobs=2)
    assert (local.exit, bool(local)) == (3, False)

    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client, ThreadPoolExecutor(1) as pool:
        victim = next(iter(client.run(os.getpid).values()))
        running = pool.submit(ls.batch, tmp_path / "models", tmp_path / "spread", client=client)
        while not running.done() and not list(tmp_path.glob("spread/*.lks")):
            time.sleep(0.005)
        assert not running.done(), running.result()
        os.kill(victim, 9)
        spread = running.result()

    assert [(m.path, m.exit, m.verdict) for m in spread.models] == [(m.path, m.exit, m.verdict) for m in local.models]
    for ours, theirs in zip(spread.models[:-1], local.models, strict=False):
        assert ours.written.read_bytes() == theirs.written.read_bytes()
