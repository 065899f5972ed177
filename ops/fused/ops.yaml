- op: chain
  doc: >
    Several elementwise ops and casts in one pass over memory. The operands broadcast to the result, and every
    step rounds to its own dtype, as the separate ops would.
  inputs: [operands]
  variadic: operands
  outputs: [y]
  attributes:
    program:
      type: text
      doc: >
        Steps such as `less 0 1 bool; where 2 0 1; cast 3 f16`. The operands are numbered first, then the steps.
        A step has the dtype of its last operand unless it names another.
  typed_by: output
  dtypes: {cpu: [real], cuda: [floats]}
  internal: true
  gradient: missing

- op: fused_conv
  doc: >
    `activation(conv(x, weight) * scale + bias + residual)`. `weight` is [outputs, inputs / groups, kernel...]
    in either layout, `scale` and `bias` are [outputs], and `residual` has the result's sizes. Beside half
    precision, `scale` and `bias` may be f32.
  inputs: [x, weight, scale, bias, residual]
  optional: [scale, bias, residual]
  outputs: [y]
  attributes:
    strides: {type: ints, doc: One per spatial axis.}
    dilations: {type: ints, doc: One per spatial axis.}
    pads_before: {type: ints, doc: Zeros in front of each spatial axis.}
    pads_after: {type: ints, doc: Zeros behind each spatial axis.}
    groups: {type: int, default: 1, doc: How many independent sets the channels fall into.}
    channels_last: {type: bool, default: false, doc: "The layout of `x`, `residual` and the result."}
    winograd: {type: bool, default: false, doc: The kernel may round a little more to multiply less.}
    activation: &activation
      type: choice
      choices: [none, relu, clamp, leaky_relu, sigmoid, tanh, silu, hardsigmoid, hardswish, gelu, gelu_tanh]
      default: none
      doc: Applied last. All of them keep NaN.
    alpha: &alpha {type: float, default: 0.0, doc: "The lower limit of `clamp`, or the slope of `leaky_relu`."}
    beta: &beta {type: float, default: 0.0, doc: The upper limit of `clamp`.}
  dtypes: {cpu: [floats], cuda: [floats]}
  internal: true
  gradient: missing

- op: fused_linear
  doc: >
    `activation(x @ weight * scale + bias + residual)` for `x` [..., inputs] and a `weight` of rank 2. `scale`
    and `bias` are [outputs], and `residual` has the result's sizes.
  inputs: [x, weight, scale, bias, residual]
  optional: [scale, bias, residual]
  outputs: [y]
  attributes:
    transposed: {type: bool, default: false, doc: "`weight` is [outputs, inputs]. Otherwise it is [inputs, outputs]."}
    activation: *activation
    alpha: *alpha
    beta: *beta
  dtypes: {cpu: [floats], cuda: [floats]}
  internal: true
  gradient: missing

- op: fused_attention
  doc: >
    Attention on projections as products leave them, [batch, length, columns], with the heads side by side.
    One merged projection may serve as all three. The mask is that of `attention`, and the result is
    [batch, queries, heads * head_size].
  inputs: [query, key, value, mask]
  optional: [mask]
  outputs: [y]
  attributes:
    heads: {type: int, doc: How many.}
    head_size: {type: int, doc: The columns of one head in all three operands.}
    heads_per_group: {type: int, default: 1, doc: "How many neighbouring heads share one of `key` and `value`."}
    offsets: {type: ints, default: [0, 0, 0], doc: "The first head's column in `query`, `key` and `value`."}
    scale: {type: float, doc: Multiplies the scores before the mask is added.}
    causal: {type: bool, default: false, doc: Query i sees the keys up to i.}
    zero_rows:
      type: choice
      choices: [masked, none, undefined]
      default: masked
      doc: >
        Which queries weigh every key with zero where softmax gives NaN: those whose scores are all -inf, as in
        `attention`, none, or all of them.
  dtypes: {cpu: [floats], cuda: [floats]}
  internal: true
  gradient: missing
