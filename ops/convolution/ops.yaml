- op: conv
  doc: >
    Cross-correlation in 1 to 3 dimensions of x[batch, in, ...] with weight[out, in / groups, ...], plus bias[out].
    Here and below, a list of attributes has an entry per spatial axis, one for all, or none for the default.
  inputs: [x, weight, bias]
  optional: [bias]
  outputs: [y]
  attributes:
    strides: &strides {type: ints, default: [], doc: The distance between windows. The default is 1.}
    pads_before: &before {type: sizes, default: [], doc: Zeros in front of each axis. A negative number cuts.}
    pads_after: &after {type: sizes, default: [], doc: Zeros behind each axis. A negative number cuts.}
    dilations: &dilations {type: ints, default: [], doc: The distance between a window's elements. The default is 1.}
    groups: &groups {type: int, default: 1, doc: How many groups of channels are convolved apart.}
    channels_last: &layout
      {type: bool, default: false, doc: "The activations are [batch, ..., channels]. The weight keeps its layout."}
  dtypes: {cpu: [floats, i32, i64], cuda: [floats]}

- op: conv_transpose
  doc: >
    The adjoint of `conv` with the same attributes, for weight[in, out / groups, ...], plus bias[out]. An axis
    gets the size `(size - 1) * stride + dilation * (kernel - 1) + 1 - before - after`, so PyTorch's
    `output_padding` is subtracted from `pads_after`.
  inputs: [x, weight, bias]
  optional: [bias]
  outputs: [y]
  attributes:
    strides: *strides
    pads_before: {type: sizes, default: [], doc: How much is cut from the front of each axis. Negative extends.}
    pads_after: {type: sizes, default: [], doc: How much is cut from the end of each axis. Negative extends.}
    dilations: *dilations
    groups: *groups
    channels_last: *layout
  dtypes: {cpu: [floats, i32, i64], cuda: [floats]}

- op: conv_weight_gradient
  doc: The gradient of the weight of a `conv` of `x` with the same attributes, given that of its result.
  inputs: [x, upstream]
  outputs: [weight]
  attributes:
    kernel_size: {type: sizes, doc: The weight's spatial sizes.}
    strides: *strides
    pads_before: *before
    pads_after: *after
    dilations: *dilations
    groups: *groups
    channels_last: *layout
  dtypes: {cpu: [floats], cuda: [floats]}
