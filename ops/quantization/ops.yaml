- op: quantize
  doc: >
    The codes `clamp(round(x / scale) + zero_point, low, high)`. Ties go to even, and NaN to `low`. The quotient is
    taken in float32 at least. `zero_point` has the shape of `scale`, which is one number, one for each place along
    `axis`, or with `block` one for each block along it.
  inputs: [x, scale, zero_point]
  optional: [zero_point]
  outputs: [codes]
  attributes:
    dtype: {type: dtype, default: u8, doc: An integer dtype of up to 32 bits.}
    axis: &axis {type: int, default: 0, doc: "The axis that `scale` varies along, unless it has rank 0."}
    block: &block
      {type: int, default: 0, doc: "How many neighbours along `axis` share a scale, which then has the values' rank."}
    packed: &packed
      {type: bool, default: false, doc: "Each u8 or i8 holds two codes of 4 bits along the last axis, the first in its low bits."}
    low: {type: int, optional: true, doc: The lowest code. By default the lowest that fits.}
    high: {type: int, optional: true, doc: The highest code. By default the highest that fits.}
    reciprocal: &reciprocal {type: bool, default: false, doc: "Multiply by `1 / scale`, as PyTorch does."}
  dtypes: {cpu: [floats]}
  gradient: zero

- op: dequantize
  doc: >
    `(codes - zero_point) * scale` in the dtype of `scale`, with the parameters of `quantize`. `zero_point` has the
    dtype of either.
  inputs: [codes, scale, zero_point]
  optional: [zero_point]
  attributes:
    axis: *axis
    block: *block
    packed: *packed
  typed_by: scale
  dtypes: {cpu: [floats], cuda: [floats]}

- op: integer_matmul
  doc: >
    The `matmul` of `a - a_zero` and `b - b_zero` in i32, for codes of u8 or i8. `a_zero` is one number, and `b_zero`
    one, or one for each column of the result. No sum saturates; one that leaves i32 wraps.
  inputs: [a, b, a_zero, b_zero]
  optional: [a_zero, b_zero]
  attributes:
    transpose_b: &transpose_b {type: bool, default: false, doc: Swap the last two axes of `b` first.}
  dtypes: {cpu: [u8, i8]}
  gradient: zero

- op: integer_conv
  doc: The same for `conv`, whose padding stands for `x_zero`.
  inputs: [x, weight, x_zero, weight_zero]
  optional: [x_zero, weight_zero]
  attributes:
    strides: &strides {type: ints, default: [], doc: As in `conv`.}
    pads_before: &pads {type: sizes, default: [], doc: As in `conv`.}
    pads_after: *pads
    dilations: *strides
    groups: &groups {type: int, default: 1, doc: As in `conv`.}
    channels_last: &layout {type: bool, default: false, doc: As in `conv`.}
  dtypes: {cpu: [u8, i8]}
  gradient: zero

- op: fused_integer_matmul
  doc: >
    `(integer_matmul(x, weight) + offset) * scale + bias` in f32, quantized where `dtype` is u8 or i8. `offset` is
    i32. All three have one number for each column, and every step rounds as its own op would.
  inputs: &fused_inputs [x, weight, x_zero, weight_zero, scale, offset, bias]
  optional: &fused_optional [x_zero, weight_zero, offset, bias]
  attributes:
    transpose_b: *transpose_b
    dtype: &result {type: dtype, default: f32, doc: Of the result.}
    step: &step {type: float, default: 1.0, doc: The scale of the result's codes.}
    zero: &zero {type: int, default: 0, doc: Their zero point.}
    low: &low {type: int, default: 0, doc: The lowest of them.}
    high: &high {type: int, default: 255, doc: The highest of them.}
    reciprocal: *reciprocal
  dtypes: {cpu: [u8, i8]}
  internal: true
  gradient: missing

- op: fused_integer_conv
  doc: The same for `integer_conv`.
  inputs: *fused_inputs
  optional: *fused_optional
  attributes:
    strides: *strides
    pads_before: *pads
    pads_after: *pads
    dilations: *strides
    groups: *groups
    channels_last: *layout
    dtype: *result
    step: *step
    zero: *zero
    low: *low
    high: *high
    reciprocal: *reciprocal
  dtypes: {cpu: [u8, i8]}
  internal: true
  gradient: missing

- op: quantized_add
  doc: "`quantize(dequantize(a) + dequantize(b))` in f32, for codes of one shape and dtype."
  inputs: [a, b]
  attributes:
    scales: {type: floats, doc: Of `a` and `b`.}
    zeros: {type: ints, doc: The zero points of `a` and `b`.}
    shift:
      type: float
      optional: true
      doc: "With it the sum is `a + (b + shift)`, in two multiply-adds that each round once."
    dtype: {type: dtype, default: u8, doc: "Of the result, u8 or i8."}
    step: *step
    zero: *zero
    low: *low
    high: *high
    reciprocal: *reciprocal
  dtypes: {cpu: [u8, i8]}
  internal: true
  gradient: missing

- op: dequantized_linear
  doc: >
    `x @ dequantize(weight)^T + bias` for `x` [..., inputs] and the u8 or i8 codes of a matrix [outputs, inputs].
    `scale` and `zero_point` are [outputs, blocks]. They and `bias` have the dtype of `x`.
  inputs: [x, weight, scale, zero_point, bias]
  optional: [zero_point, bias]
  attributes:
    block: {type: int, doc: How many neighbouring inputs share a scale.}
    packed: *packed
  dtypes: {cpu: [f16, bf16, f32], cuda: [f16, bf16, f32]}
  internal: true
  gradient: missing
