- op: softmax
  doc: "`exp(x) / sum(exp(x))` along one axis, without overflow."
  inputs: [x]
  outputs: [y]
  attributes:
    axis: &axis {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
  dtypes: &floats {cpu: [floats], cuda: [floats]}

- op: log_softmax
  doc: "`x - log(sum(exp(x)))` along one axis, without overflow."
  inputs: [x]
  outputs: [y]
  attributes:
    axis: *axis
  dtypes: *floats

- op: layer_norm
  doc: >
    `(x - mean) / sqrt(variance + epsilon) * weight + bias` over the trailing axes, whose sizes `weight` and `bias`
    have. Here and below, the variance is the biased one, and all operands have one dtype.
  inputs: [x, weight, bias]
  optional: [weight, bias]
  outputs: [y]
  attributes:
    axis: &first {type: int, default: -1, doc: The first of the trailing axes. Negative counts from the end.}
    epsilon: &epsilon {type: float, default: 1.0e-5, older_names: [eps], doc: Added under the root.}
  dtypes: *floats

- op: rms_norm
  doc: "`x / sqrt(mean(x * x) + epsilon) * weight` over the trailing axes, whose sizes `weight` has."
  inputs: [x, weight]
  optional: [weight]
  outputs: [y]
  attributes:
    axis: *first
    epsilon: *epsilon
  dtypes: *floats

- op: group_norm
  doc: Normalizes each group of channels of each entry of x[batch, channels, ...]. `weight` and `bias` are per channel.
  inputs: [x, weight, bias]
  optional: [weight, bias]
  outputs: [y]
  attributes:
    groups: {type: size, doc: How many groups. As many as channels gives instance normalization.}
    epsilon: *epsilon
    channels_last: {type: bool, default: false, doc: "The tensors are [batch, ..., channels]."}
  dtypes: *floats

- op: batch_norm
  doc: "`(x - mean) / sqrt(variance + epsilon) * weight + bias`, with all four given per channel."
  inputs: [x, mean, variance, weight, bias]
  optional: [weight, bias]
  outputs: [y]
  attributes:
    axis: {type: int, default: 1, doc: The axis of the channels. Negative counts from the end.}
    epsilon: *epsilon
  dtypes: *floats
