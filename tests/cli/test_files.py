"""Files that other tools write or read, and files that are damaged."""

import os
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

VALUES = np.arange(6).reshape(2, 3)
CHANGES = int(os.environ.get("LOCKSTEP_BYTE_CHANGES", 12))


def zip64(path, x):
    with zipfile.ZipFile(path, "w") as archive, archive.open("x.npy", "w", force_zip64=True) as entry:
        np.save(entry, x)


def version_2(path, x):
    with path.open("wb") as file:
        np.lib.format.write_array(file, x, version=(2, 0))


def zip64_directory(path, x):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        zip64(path, x)


WRITERS = {
    "plain.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big_endian.npy": lambda path, x: np.save(path, x.astype(x.dtype.newbyteorder(">"))),
    "version_2.npy": version_2,
    "unnamed.npz": np.savez,
    "deflated.npz": lambda path, x: np.savez_compressed(path, x=x),
    "zip64.npz": zip64,
    "zip64_directory.npz": zip64_directory,
}


def small_network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 4)).eval()


@pytest.mark.parametrize(("onnx_type", "dtype"), [("float16", "f2"), ("double", "f8"), ("int32", "i4"), ("bool", "?")])
def test_numpy_files_are_read_in_every_layout(lockstep, save_onnx, onnx_type, dtype):
    model = save_onnx("y = Identity(x)", signature=f"({onnx_type}[2,3] x) => ({onnx_type}[2,3] y)")
    lockstep("convert", model, "--no-verify")
    for name, write in WRITERS.items():
        write(lockstep.folder / name, VALUES.astype(dtype))
        lockstep("run", "model.lks", "--inputs", name, "-o", "out")
        np.testing.assert_array_equal(load_file(lockstep.folder / "out")["y"], VALUES.astype(dtype), name, strict=True)


def test_a_changed_byte_in_an_npz_file_is_an_error(lockstep, save_onnx):
    lockstep("convert", save_onnx("y = Relu(x)"), "--no-verify")
    path = lockstep.folder / "x.npz"
    np.savez(path, x=np.full((2, 3), 2, np.float32))
    path.write_bytes(path.read_bytes().replace(np.float32(2).tobytes(), np.float32(3).tobytes(), 1))
    assert "does not match its CRC" in lockstep("run", "model.lks", "--inputs", path, "-o", "out", exit=2).stderr


def test_safetensors_reads_the_weights_of_a_lks_file(lockstep, save_model):
    network = small_network()
    lockstep("convert", save_model(network, torch.zeros(2, 8)), "--no-verify")
    stored = load_file(lockstep.folder / "model.lks")
    for name, weight in network.state_dict().items():
        np.testing.assert_array_equal(stored[name], weight.numpy())


@pytest.mark.parametrize("form", ["trace", "pt2", "lks"])
def test_a_changed_byte_is_an_error_or_changes_nothing(lockstep, save_model, form):
    """LOCKSTEP_BYTE_CHANGES=500 makes a longer test of it."""
    path = save_model(small_network(), torch.zeros(2, 8), form="pt2" if form == "pt2" else "trace")
    lockstep("convert", path, "--no-verify")
    converted = (lockstep.folder / "model.lks").read_bytes()
    whole, rng = converted if form == "lks" else path.read_bytes(), random.Random(0)

    def try_change(at):
        changed, result = lockstep.folder / f"changed{at}", lockstep.folder / f"result{at}"
        changed.write_bytes(whole[:at] + bytes([whole[at] ^ random.Random(at).randrange(1, 256)]) + whole[at + 1 :])
        if form == "lks":
            lockstep("inspect", changed, exit=2)
            return
        # Some bytes of a zip archive, such as its dates and padding, mean nothing.
        done = lockstep("convert", changed, "-o", result, "--no-verify", exit=None)
        assert done.returncode in (0, 2), (at, done.stderr)
        assert result.read_bytes() == converted if done.returncode == 0 else not result.exists(), at

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(try_change, rng.sample(range(len(whole)), CHANGES)))
