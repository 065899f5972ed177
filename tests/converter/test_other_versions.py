"""Files as other versions of PyTorch and ONNX, and their tools, write them."""

import collections
import zipfile

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from support.onnx_text import Net, save
from torch import nn


class Early(nn.Module):
    """What data/torch2.7.pt2 came from, exported by PyTorch 2.7 with a dynamic number of rows."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 2)
        for weight in self.parameters():
            weight.data = torch.arange(float(weight.numel())).cos().reshape(weight.shape)
            weight.is_initialized = True  # As transformers marks its parameters.
        self.register_buffer("scale", torch.tensor([2.0, 3.0]))
        self.shift = torch.tensor([1.0, -1.0])

    def forward(self, x):
        y = self.linear(x) * self.scale + self.shift
        return torch.cond(x.sum() > 0, lambda y: y.tanh(), lambda y: y.exp(), (y,))


@pytest.mark.parametrize("layout", ["2.7", "2.8"])
def test_an_archive_with_pickled_weights(lockstep, root, layout):
    path = root / "tests/converter/data/torch2.7.pt2"
    if layout == "2.8":
        moves = {
            "serialized_exported_program.json": "models/model.json",
            "serialized_state_dict.pt": "data/weights/model.pt",
            "serialized_constants.pt": "data/constants/model.pt",
        }
        with zipfile.ZipFile(path) as source, zipfile.ZipFile(lockstep.folder / "moved.pt2", "w") as target:
            target.writestr("m/archive_format", "pt2")
            for old, new in moves.items():
                target.writestr(f"m/{new}", source.read(old))
        path = "moved.pt2"
    lockstep("convert", path, "-o", "m.lks")
    for x in (torch.rand(5, 3), -torch.rand(7, 3)):
        torch.testing.assert_close(lockstep.run("m.lks", [x])["0"], Early()(x))


class Note:
    pass


class Subclass(torch.Tensor):
    pass


def with_attributes(tensor):
    tensor.note, tensor.other, tensor.more = Note(), torch.ones(1), collections.deque([{1}, np.zeros(2)])
    return tensor


COMPLEX = torch.tensor([[1 + 2j, -3 + 0.5j], [4j, 5]])
SAVED = {
    "conjugate": COMPLEX.conj(),
    "negative": COMPLEX.to(torch.complex128).conj().imag,
    "both": COMPLEX.conj()._neg_view().t(),
    "negative_half": torch.tensor([1.0, -2.0]).half()._neg_view(),
    "attributes": with_attributes(torch.tensor([1.0, 2.0])),
    "parameter": with_attributes(nn.Parameter(torch.tensor([1.0, 2.0]))),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_tensor_has_its_own_values(lockstep, save_model, name):
    plain = SAVED[name].detach().resolve_conj().resolve_neg().contiguous()
    torch.save([SAVED[name]], lockstep.folder / "saved.pt")
    np.save(lockstep.folder / "plain.npy", plain.numpy())
    report = lockstep.report(
        "verify", save_model(nn.Identity(), plain), "--inputs", "plain.npy", "--expect", "saved.pt"
    )
    assert report["verdict"] == "exact"


@pytest.mark.parametrize(
    "value", [[torch.ones(2), Note()], torch.ones(2).as_subclass(Subclass)], ids=["item", "subclass"]
)
def test_a_class_among_the_tensors_is_named(lockstep, save_onnx, value):
    torch.save(value, lockstep.folder / "x.pt")
    said = lockstep("verify", save_onnx("y = Relu(x)"), "--inputs", "x.pt", exit=2).stderr
    assert "holds a pickled Python class, test_other_versions." in said


def test_the_newest_opset_verifies(lockstep):
    nodes = "n = Size(x) steps = Range(zero, n, one) t = CastLike(steps, x) y = Add(x, t)"
    net = Net(onnx.defs.onnx_opset_version(), "float[k] x <int64 zero = {0}, int64 one = {1}>", nodes)
    assert lockstep.report("verify", net.save(lockstep.folder))["verdict"] == "exact"


def test_external_data_behind_links_reaches_a_copy_with_taps(lockstep, tmp_path):
    model = Net(17, "float16[3] x", "t = Mul(x, w) y = Add(t, x)").proto()
    model.graph.initializer.append(numpy_helper.from_array(np.float16([1, 2, 4]), "w"))
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot").mkdir()
    onnx.save(model, tmp_path / "blobs/a", save_as_external_data=True, location="weights", size_threshold=0)
    (tmp_path / "blobs/weights").rename(tmp_path / "blobs/b")
    (tmp_path / "snapshot/net.onnx").symlink_to("../blobs/a")
    (tmp_path / "snapshot/weights").symlink_to("../blobs/b")
    assert lockstep.report("verify", "snapshot/net.onnx", "--layers")["layers"]


@pytest.mark.parametrize("four_bits", [TensorProto.INT4, TensorProto.UINT4], ids=["int4", "uint4"])
def test_the_four_bit_types_in_onnx_runtimes_own_domain(lockstep, four_bits):
    nodes = """
        weight = com.microsoft.DequantizeLinear<axis=0>(table, rows, zeros)
        y = MatMul(x, weight)
        q = com.microsoft.QuantizeLinear(x, step, zero)
        y1 = com.microsoft.DequantizeLinear(q, step, zero)
        y2 = com.microsoft.GatherBlockQuantized<block_size=16>(table, ids, blocks, block_zeros)
        y3 = com.microsoft.GatherBlockQuantized<block_size=16>(table, ids, blocks)
    """
    constants = "float[3] rows = {0.1, 0.2, 0.3}, float step = {0.125}, float[3,2] blocks = {1, 2, 3, 4, 5, 6}"
    model = Net(17, f"float[n,3] x, int64[n] ids <{constants}>", nodes).proto()
    rng, lowest = np.random.default_rng(0), -8 if four_bits == TensorProto.INT4 else 0
    for name, shape in {"table": [3, 32], "zeros": [3], "zero": [], "block_zeros": [3, 2]}.items():
        values = rng.integers(lowest, lowest + 16, shape).flatten()
        model.graph.initializer.append(helper.make_tensor(name, four_bits, shape, values))
    lockstep("verify", save(model, lockstep.folder / "net.onnx"))


def test_a_decoder_with_grouped_attention_verifies_on_generated_inputs(lockstep):
    inputs = "float[b,new,64] x, int64[b,total] mask, float[b,1,past,16] k, float[b,1,past,16] v"
    nodes = """
        sums = ReduceSum(mask, one) ends = Sub(sums, one) last = Cast<to=6>(ends)
        sizes = Shape(mask) size = Gather(sizes, second) total = Cast<to=6>(size)
        y, y1, y2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(x, "", "", k, v, last, total)
    """
    net = Net(17, f"{inputs} <int64[1] one = {{1}}, int64 second = {{1}}>", nodes)
    lockstep("convert", net.save(lockstep.folder), "--trials", 8)
    # One step of decoding, with sequences of two lengths.
    mask, rng = np.int64([[1, 1, 1, 1], [1, 1, 0, 0]]), np.random.default_rng(0)
    x, k, v = (rng.standard_normal(shape, np.float32) for shape in ((2, 1, 64), (2, 1, 3, 16), (2, 1, 3, 16)))
    np.savez(lockstep.folder / "step.npz", x=x, mask=mask, k=k, v=v)
    lockstep("verify", "net.onnx", "net.lks", "--inputs", "step.npz")


@pytest.mark.parametrize(("onnx_type", "dtype"), [("float", torch.float32), ("float16", torch.float16)])
def test_clip_without_a_bound_stops_at_the_largest_number(lockstep, onnx_type, dtype):
    net = Net(17, f"{onnx_type}[3] x, {onnx_type} bound", 'y = Clip(x) y1 = Clip(x, bound) y2 = Clip(x, "", bound)')
    lockstep("convert", net.save(lockstep.folder), "-o", "m.lks", "--no-verify")
    inputs = torch.tensor([-torch.inf, 2, torch.inf], dtype=dtype), torch.tensor(1, dtype=dtype)
    most = torch.finfo(dtype).max
    got = [output.tolist() for output in lockstep.run("m.lks", inputs).values()]
    assert got == [[-most, 2, most], [1, 2, most], [-most, 1, 1]]
