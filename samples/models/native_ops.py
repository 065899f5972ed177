"""An ONNX model that calls native ops in modes that PyTorch lacks. ONNX Runtime cannot load it, so NumPy vouches."""

import sys
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

OUTPUT_SIZE, RANDOM_U = 5, 0.3
MODEL = f"""
<ir_version: 10, opset_import: ["" : 21, "lockstep" : 1]>
native_ops (float[batch, 3, length] x)
    => (float[batch, 3, {OUTPUT_SIZE}] pooled, float[batch, 3, {OUTPUT_SIZE}] later) {{
    squashed = Tanh(x)
    pooled = lockstep.fractional_max_pool <output_size = [{OUTPUT_SIZE}], random_u = {RANDOM_U}> (squashed)
    later = lockstep.logcumsumexp <axis = -1, exclusive = 1, reverse = 1> (pooled)
}}
"""


def pool_disjointly(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """Graham's fractional max pooling: windows of two lengths that cover the last axis without overlap."""
    size = x.shape[-1]
    alpha, shorter = size / OUTPUT_SIZE, size // OUTPUT_SIZE
    u = RANDOM_U * min((shorter + 2) / alpha - 1, (size + 1 - shorter) / alpha - (OUTPUT_SIZE - 1))
    starts = [int((i + u) * alpha) - int(u * alpha) for i in range(OUTPUT_SIZE)]
    return np.maximum.reduceat(x, starts, axis=-1)


def save(folder: Path) -> dict[str, list[str]]:
    """Writes the model with its inputs and expected outputs, and gives the options that verify it."""
    onnx.save(onnx.parser.parse_model(MODEL), folder / "native_ops.onnx")
    x = np.random.default_rng(0).standard_normal((2, 3, 13), dtype=np.float32)
    pooled = pool_disjointly(np.tanh(x))
    later = np.stack([np.logaddexp.reduce(pooled[..., i + 1 :], axis=-1) for i in range(OUTPUT_SIZE)], axis=-1)
    inputs, expected = folder / "native_ops.inputs.npz", folder / "native_ops.expected.npz"
    np.savez(inputs, x=x)
    np.savez(expected, pooled=pooled, later=later)
    return {"native_ops.onnx": ["--inputs", str(inputs), "--expect", str(expected)]}


if __name__ == "__main__":
    print(*save(Path(sys.argv[1])), sep="\n")
