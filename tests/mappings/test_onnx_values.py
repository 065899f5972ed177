"""ONNX operators that ONNX Runtime does not run, against values worked out from their documents."""

import numpy as np
import onnx
import pytest
from support.onnx_text import Net, save
from support.own_rule import assert_same, converted, run

X = np.arange(-6, 6, dtype=np.float32).reshape(2, 3, 2)
ROW = np.float32([1, 2, 4])
INF = np.float32("inf")


def group_norm(x):
    groups = x.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    return (normal * np.float32([[2], [3]]) + np.float32([[2], [3]])).reshape(x.shape)


CASES = {
    "broadcast_from_an_axis": (
        Net(6, "float[2,3,2] x, float[3] r", "y = Sub<broadcast=1, axis=1>(x, r)"),
        [X, ROW],
        [X - ROW[:, None]],
    ),
    "slope_per_channel": (
        Net(6, "float[2,3,2] x, float[3] r", "y = PRelu(x, r)"),
        [X, ROW],
        [np.where(X > 0, X, X * ROW[:, None])],
    ),
    "opset_1": (
        Net(
            1,
            "float[2,3,2] x",
            'y = Reshape<shape=[0,-1]>(x) y1 = Cast<to="INT32">(x) y2 = Concat(x, x) y3 = Dropout<is_test=1>(x)',
        ),
        [X],
        [X.reshape(2, 6), X.astype(np.int32), np.concatenate([X, X], 1), X],
    ),
    "scale_per_group": (
        Net(18, "float[2,4,3] x <float[2] s = {2,3}>", "y = GroupNormalization<num_groups=2>(x, s, s)"),
        [squares := np.arange(24, dtype=np.float32).reshape(2, 4, 3) ** 2],
        [group_norm(squares)],
    ),
    "log_sum_exp_of_infinities": (
        Net(13, "float[3,2] x", "y = ReduceLogSumExp<axes=[1], keepdims=0>(x)"),
        [np.float32([[-INF, -INF], [INF, 0], [1000, 0]])],
        [np.float32([-INF, INF, 1000])],
    ),
    "no_axes_still_squares": (Net(18, "float[3] x", "y = ReduceSumSquare<noop_with_empty_axes=1>(x)"), [ROW], [ROW**2]),
    "reflection_beyond_the_size": (
        Net(13, "float[3] x <int64[2] p = {5,-1}>", 'y = Pad<mode="reflect">(x, p)'),
        [ROW],
        [np.pad(ROW[:2], (5, 0), "reflect")],
    ),
    "one_hot_out_of_range": (
        Net(11, "int64[3] i <int64 d = {2}, float[2] v = {5,7}>", "y = OneHot(i, d, v)"),
        [np.int64([-1, 2, -3])],
        [np.float32([[5, 7], [5, 5], [5, 5]])],
    ),
    "sign_keeps_nan": (
        Net(13, "float[3] x", "y = Sign(x)"),
        [np.float32([np.nan, -2, 0])],
        [np.float32([np.nan, -1, 0])],
    ),
    "an_empty_axis_splits_into_nothing": (
        Net(17, "float[n] x", "parts = SplitToSequence(x) y = SequenceLength(parts)"),
        [np.float32([])],
        [np.int64(0)],
    ),
    "integer_sums_beyond_float32": (
        Net(13, "uint8[1,999] a, int8[999,1] b <int8 z = {127}>", 'y = MatMulInteger(a, b, "", z)'),
        [np.full((1, 999), 255, np.uint8), np.full((999, 1), -128, np.int8)],
        [np.int32([[-999 * 255 * 255]])],
    ),
    "native_disjoint_pooling": (
        Net(17, "float[1,1,7] x", "y = lockstep.fractional_max_pool<output_size=[5], random_u=0.3>(x)"),
        [np.float32([[[2, 4, 3, 1, 5, 2, 3]]])],
        [np.float32([[[2, 4, 1, 5, 3]]])],
    ),
    "native_older_names_and_dtypes": (
        Net(
            17,
            "float[3] x",
            "y = lockstep.cumsum<dim=0, exclusive=1, reverse=1>(x) "
            'y1 = lockstep.cast<dtype=7>(x) y2 = lockstep.cast<dtype="u8">(x)',
        ),
        [ROW],
        [np.float32([6, 4, 0]), ROW.astype(np.int64), ROW.astype(np.uint8)],
    ),
    "native_ratio_as_written": (
        Net(17, "float[1,1,10] x", "y = lockstep.fractional_max_pool<output_ratio=[0.7], random_u=0.5>(x)"),
        [np.ones((1, 1, 10), np.float32)],
        [np.ones((1, 1, 7), np.float32)],
    ),
}


def check(lockstep, path, inputs, expected):
    assert_same(run(converted(lockstep, path), {str(place): x for place, x in enumerate(inputs)}), expected)


@pytest.mark.parametrize("name", CASES)
def test_gives_the_documented_values(lockstep, tmp_path, name):
    net, inputs, expected = CASES[name]
    check(lockstep, net.save(tmp_path), inputs, expected)


def test_four_bit_integers_keep_their_range(lockstep, tmp_path):
    nodes = "y = DequantizeLinear(w, s, z) q = QuantizeLinear(x, s, z) y1 = DequantizeLinear(q, s, z)"
    model = Net(21, "float[3] x <float s = {0.5}>", nodes).proto()
    model.graph.initializer.append(onnx.helper.make_tensor("w", onnx.TensorProto.INT4, [3], [-8, 7, -1]))
    model.graph.initializer.append(onnx.helper.make_tensor("z", onnx.TensorProto.INT4, [], [1]))
    expected = [np.float32([-4.5, 3, -1]), np.float32([-4.5, 3, 1])]
    check(lockstep, save(model, tmp_path / "net.onnx"), [np.float32([-100, 100, 1.25])], expected)


REFUSED = {
    "axes_from_the_run": (Net(13, "float[2,1] x, int64[1] a", "y = Squeeze(x, a)"), 3, "run-time value"),
    "rank_from_the_run": (
        Net(13, "float[4] x <int64[1] m = {-1}>", "n = NonZero(x) s = Reshape(n, m) y = Reshape(x, s)"),
        3,
        "rank",
    ),
    "squeeze_of_unknown_sizes": (Net(13, "float[4] x", "n = NonZero(x) y = Squeeze(n)"), 3, "rank"),
    "eight_bit_floats": (Net(19, "float[2] x", "c = Cast<to=17>(x) y = Cast<to=1>(c)"), 3, "float8e4m3fn"),
    "unknown_attribute": (Net(17, "float[2] x", "y = Relu<slope=2.0>(x)"), 3, "slope"),
    "unknown_native_op": (Net(17, "float[2] x", "y = lockstep.sharpen(x)"), 3, "lockstep::sharpen"),
    "native_control_op": (Net(17, "float[2] x", "y = lockstep.bind<symbol=1>(x)"), 3, "lockstep::bind"),
    "unknown_native_attribute": (Net(17, "float[2] x", "y = lockstep.cumsum<along=0>(x)"), 2, "along"),
    "missing_native_input": (Net(17, "float[2,2] x", "y = lockstep.matmul(x)"), 2, "'b'"),
    "unknown_mode": (Net(13, "float[2] x <int64[2] p = {1,1}>", 'y = Pad<mode="mirror">(x, p)'), 2, "mirror"),
    "two_inferred_sizes": (Net(13, "float[4] x <int64[2] s = {-1,-1}>", "y = Reshape(x, s)"), 2, "-1"),
    "index_out_of_range": (Net(13, "float[4] x <int64 i = {4}>", "y = Gather(x, i)"), 2, "out of range"),
    "uneven_split": (Net(13, "float[5] x", "y, y1 = Split(x)"), 2, "Split"),
    "crashes_shape_inference": (
        Net(
            17,
            "float[4] x <int64 none = {0}>",
            "parts = SplitToSequence(x, none) "
            "y = SequenceMap<body = b (float[?] i) => (float[?] o) { o = Neg(i) }>(parts)",
        ),
        2,
        "not a valid ONNX model",
    ),
    "newer_operator": (Net(13, "float[2] x", "y = Mish(x)"), 2, "does not exist in opset 13"),
    "extension_without_its_input": (Net(17, "float[2] x", "y = com.microsoft.BiasGelu(x)"), 2, "'B'"),
    "extension_with_more_inputs": (Net(17, "float[2] x", "y = com.microsoft.Gelu(x, x)"), 3, "behind 'X'"),
    "extension_in_another_mode": (
        Net(17, "float[1,2,2] x, float[2,6] w", "y = com.microsoft.Attention<num_heads=1, do_rotary=1>(x, w)"),
        3,
        "do_rotary",
    ),
    "mixed_dtypes": (Net(13, "float[2] x, int64[2] i", "y = Add(x, i)"), 2, "i64"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_with_the_cause(lockstep, tmp_path, name):
    net, code, cause = REFUSED[name]
    done = lockstep("convert", net.save(tmp_path), "-o", "net.lks", "--no-verify", exit=code)
    assert cause in done.stdout + done.stderr
    assert not (tmp_path / "net.lks").exists()
