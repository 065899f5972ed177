- op: max_pool
  doc: >
    The largest element of each window of x[batch, channels, ...], in 1 to 3 dimensions, and its row-major position
    among the spatial axes as i64. The first of equal elements wins, and the last NaN wins over all. The windows
    come from exactly one of `kernel_size`, `output_size` and `global`. A list has an entry per spatial axis, one for
    all, or none for the default.
  inputs: [x]
  outputs: [y, indices]
  attributes:
    kernel_size: &kernel {type: sizes, default: [], older_names: [ksize], doc: The sizes of a sliding window.}
    strides: &strides {type: sizes, default: [], doc: The distance between windows. The default is `kernel_size`.}
    pads_before: &before {type: sizes, default: [], doc: The padding in front of each axis.}
    pads_after: &after {type: sizes, default: [], doc: The padding behind each axis.}
    dilations: &dilations {type: ints, default: [], doc: The distance between a window's elements. The default is 1.}
    padding: &padding
      type: choice
      choices: [explicit, valid, same, same_lower]
      default: explicit
      doc: >
        `valid` pads nothing. `same` pads so that `ceil(size / stride)` windows fit, with an odd element behind,
        and `same_lower` with it in front. Only `explicit` takes `pads_before`, `pads_after` and `ceil_mode`.
    ceil_mode: &ceil
      {type: bool, default: false, doc: Keep a partial last window unless it would start in the padding behind.}
    output_size: &adaptive
      type: sizes
      default: []
      doc: "Adaptive pooling: window i runs from `floor(i * size / count)` to `ceil((i + 1) * size / count)`."
    global: &global {type: bool, default: false, doc: One window that covers everything.}
    channels_last: &layout {type: bool, default: false, doc: "The tensors are [batch, ..., channels]."}
  dtypes: {cpu: [floats, u8, i8, i16, i32, i64], cuda: [floats]}

- op: average_pool
  doc: The mean of each window. The windows are those of `max_pool`.
  inputs: [x]
  outputs: [y]
  attributes:
    kernel_size: *kernel
    strides: *strides
    pads_before: *before
    pads_after: *after
    dilations: *dilations
    padding: *padding
    ceil_mode: *ceil
    output_size: *adaptive
    global: *global
    channels_last: *layout
    count_include_pad: &count
      {type: bool, default: false, doc: Count padding as zeros. What `ceil_mode` adds beyond it never counts.}
    divisor: &divisor {type: int, optional: true, doc: Divide every sum by this instead.}
  dtypes: {cpu: [floats], cuda: [floats]}

- op: average_unpool
  doc: The adjoint of `average_pool` with the same attributes. It spreads each element over its window.
  inputs: [x]
  outputs: [y]
  attributes:
    input_size: {type: sizes, doc: "The spatial sizes before pooling, which the result has."}
    kernel_size: *kernel
    strides: *strides
    pads_before: *before
    pads_after: *after
    dilations: *dilations
    padding: *padding
    ceil_mode: *ceil
    output_size: *adaptive
    global: *global
    channels_last: *layout
    count_include_pad: *count
    divisor: *divisor
  dtypes: {cpu: [floats], cuda: [floats]}

- op: fractional_max_pool
  doc: >
    Max pooling of x[batch, channels, ...] over windows at pseudo-random places, with indices as in `max_pool`.
    The places follow from numbers in [0, 1): `samples[batch, channels, spatial axis]`, or one for all, which is
    `samples` of rank 0 or `random_u`.
  inputs: [x, samples]
  optional: [samples]
  outputs: [y, indices]
  attributes:
    output_size: {type: sizes, default: [], doc: The result's spatial sizes.}
    output_ratio: {type: floats, default: [], doc: "Or the fraction of each size to keep, rounded down."}
    kernel_size:
      type: sizes
      default: []
      older_names: [ksize]
      doc: The sizes of windows that may overlap. Without it the windows are disjoint and cover the input.
    random_u: {type: float, optional: true, doc: "A number in (0, 1) in place of `samples`."}
    rounding:
      type: choice
      choices: [f16, bf16, f32, f64]
      default: f32
      doc: The precision of each step that places a window. It holds on every device and for every dtype of `x`.
  dtypes: {cpu: [floats], cuda: [floats]}
