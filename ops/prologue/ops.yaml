- op: prologue
  doc: >
    `activation(concat(x, more...) * scale + bias)` along the last axis, in one pass over memory. `bias` is
    [channels], and `scale` is that or [batch, channels]. Half precision is computed in f32, which both may have.
  inputs: [x, scale, bias, more]
  optional: [scale, bias]
  variadic: more
  outputs: [y]
  attributes:
    activation: &activation
      type: choice
      choices: [none, relu, clamp, leaky_relu, sigmoid, tanh, silu, hardsigmoid, hardswish, gelu, gelu_tanh]
      default: none
      doc: As in `fused_conv`.
    alpha: &alpha {type: float, default: 0.0, doc: As in `fused_conv`.}
    beta: &beta {type: float, default: 0.0, doc: As in `fused_conv`.}
  dtypes: {cpu: [f16, bf16, f32], cuda: [f16, bf16]}
  internal: true
  gradient: missing

- op: prologue_conv
  doc: >
    A `fused_conv` of one tap, stride 1 and one group with its channels last, on the `prologue` of the operands and
    attributes that start with `x`. That is never written out, so a concatenation is read where its parts lie.
  inputs: [x, x_scale, x_bias, weight, scale, bias, residual, x_more]
  optional: [x_scale, x_bias, scale, bias, residual]
  variadic: x_more
  outputs: [y]
  attributes:
    x_activation: *activation
    x_alpha: *alpha
    x_beta: *beta
    activation: *activation
    alpha: *alpha
    beta: *beta
  dtypes: {cpu: [f32]}
  internal: true
  gradient: missing
