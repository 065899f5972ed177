"""Compares conversions with PyTorch and ONNX Runtime directly, so that no fault in a verdict hides one in a mapping."""

import numpy as np
import torch
from safetensors.torch import save_file
from torch.utils._pytree import tree_leaves

import lockstep as ls

TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-9}


def converted(lockstep, path, *options):
    lockstep("convert", path, "-o", "converted.lks", "--no-verify", *options)
    return ls.load(lockstep.folder / "converted.lks", threads=1)


def run(model, arrays):
    return list(model.run(arrays).values())


def assert_same(got, want):
    """Lists of arrays, with the same dtypes and shapes, and with NaN and infinities in the same places."""
    for ours, theirs in zip(got, want, strict=True):
        allowed = TOLERANCES.get(ours.dtype.name, 0)
        np.testing.assert_allclose(ours, np.asarray(theirs), rtol=allowed, atol=allowed, strict=True)


def assert_same_as_onnx_runtime(lockstep, path):
    """On normal floats and on integers that are 0 or 1, at each size that ONNX Runtime runs and no guard rules out."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, model = onnxruntime.InferenceSession(path, options), converted(lockstep, path)
    names = list(dict.fromkeys(size for each in session.get_inputs() for size in each.shape if isinstance(size, str)))
    random, compared = np.random.default_rng(0), 0
    for first, step in [(2, 0), (1, 0), (3, 2), (4, 1)]:
        inputs = {}
        for each in session.get_inputs():
            shape = [first + step * names.index(size) if size in names else size for size in each.shape]
            dtype = np.dtype({"float": "float32", "double": "float64"}.get(each.type[7:-1], each.type[7:-1]))
            values = random.standard_normal(shape) if dtype.kind == "f" else random.integers(2, size=shape)
            inputs[each.name] = np.asarray(values, dtype)
        try:
            want = session.run(None, inputs)
        except Exception:  # Its errors have no base class of their own.
            continue
        try:
            assert_same(run(model, inputs), want)
            compared += 1
        except ls.BadInputError as error:
            assert "guard" in str(error)
    assert compared


def assert_same_gradients(lockstep, path, function, x, order, *options):
    """Outputs, and gradients by `x` to the first or second order, with random cotangents."""
    x = x.detach().requires_grad_()
    want = tree_leaves(function(x))
    random = torch.Generator().manual_seed(0)
    cotangents = [torch.randn(y.shape, dtype=y.dtype, generator=random) for y in want]
    save_file({str(place): each for place, each in enumerate(cotangents)}, lockstep.folder / "cotangents.st")
    loss = sum((y * weights).sum() for y, weights in zip(want, cotangents, strict=True))
    for _ in range(order):
        want += torch.autograd.grad(loss, x, create_graph=True)
        loss = want[-1].square().sum()
    converted(lockstep, path, *options)
    got = lockstep.run("converted.lks", [x], "--grad", order, "--wrt", "inputs", "--cotangents", "cotangents.st")
    assert_same([y.numpy() for y in got.values()], [y.detach().numpy() for y in want])
