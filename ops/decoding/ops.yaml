- op: overwrite
  doc: >
    `put`, or with `elements` `scatter`, that replaces what is there. The result may be the very memory of `x`, and then
    only the updates are written. Nothing is written for an index that is out of range.
  inputs: [x, index, updates]
  outputs: [y]
  attributes:
    axis: {type: int, default: 0, doc: Negative counts from the end.}
    elements: {type: bool, default: false, doc: An index names one element rather than a whole slice.}
    spare: {type: bool, default: false, doc: "The indices are distinct, and name spare room that nothing has read."}
  dtypes: {cpu: [all], cuda: [all]}
  internal: true
  gradient: missing

- op: cached_attention
  doc: >
    `attention` of a few queries over a cache. `length` is an i64 of rank 0: the keys and values from there on are never
    read. Without it, those may be skipped that come after the last one which the mask shows to any query.
  inputs: [query, key, value, mask, length]
  optional: [mask, length]
  outputs: [y]
  attributes:
    scale: {type: float, doc: Multiplies the scores before the mask is added.}
    by_position: {type: bool, default: false, doc: "Keys and values are [batch, keys, groups, size]."}
    zero_rows: {type: choice, choices: [masked, none, undefined], default: masked, doc: As in `fused_attention`.}
  dtypes: &narrow {cpu: [f16, bf16, f32], cuda: [f16, bf16, f32]}
  internal: true
  gradient: missing

- op: rotary
  doc: >
    `x * cos + concat(-second, first) * sin` for the two halves of the last axis of `x`. The tables have one shape and
    the rank of `x`, and broadcast along its other axes. Each step rounds, as the separate ops would.
  inputs: [x, cos, sin]
  outputs: [y]
  dtypes: *narrow
  internal: true
  gradient: missing

- op: scaled_rms_norm
  doc: "`rms_norm` over the last axis in float32, rounded to the dtype of `x`, and only then multiplied by `weight`."
  inputs: [x, weight]
  outputs: [y]
  attributes:
    epsilon: {type: float, doc: Added to the mean square.}
  dtypes: {cpu: [f16, bf16], cuda: [f16, bf16]}
  internal: true
  gradient: missing

- op: gated_linear
  doc: >
    `activation(x @ gate) * (x @ up)` for a few rows `x` [..., inputs] and two weights of one shape. With `norm`, `x` first
    goes through `scaled_rms_norm` with that weight, and is not rounded. Its squares are then summed in float32.
  inputs: [x, gate, up, norm]
  optional: [norm]
  outputs: [y]
  attributes:
    transposed: {type: bool, default: false, doc: "The weights are [outputs, inputs]. Otherwise [inputs, outputs]."}
    activation:
      type: choice
      choices: [none, relu, clamp, leaky_relu, sigmoid, tanh, silu, hardsigmoid, hardswish, gelu, gelu_tanh]
      default: none
      doc: As in `fused_linear`, like `alpha` and `beta`.
    alpha: {type: float, default: 0.0, doc: "The lower limit of `clamp`, or the slope of `leaky_relu`."}
    beta: {type: float, default: 0.0, doc: The upper limit of `clamp`.}
    epsilon: &epsilon {type: float, default: 0.0, doc: That of the norm.}
  dtypes: *narrow
  internal: true
  gradient: missing

- op: three_linears
  doc: >
    `x @ weight^T + bias` for a few rows `x` [..., inputs] and each of three weights [outputs, inputs], as a decoder
    makes its query, key and value. `norm` is as in `gated_linear`.
  inputs: [x, weight0, weight1, weight2, bias0, bias1, bias2, norm]
  optional: [bias0, bias1, bias2, norm]
  outputs: [y0, y1, y2]
  attributes:
    epsilon: *epsilon
  dtypes: *narrow
  internal: true
  gradient: missing
