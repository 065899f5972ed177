- op: resample
  doc: >
    Weighted sums of slices along an axis: `y[i] = sum over t of weight[i, t] * x[index[i, t]]`. `index` is
    i64[count, taps], and `weight` has those sizes and the dtype of `x`. A tap with index -1 is left out; any other
    index outside the axis is an error. Interpolation, grid sampling and their kin are built on it.
  inputs: [x, index, weight]
  outputs: [y]
  attributes:
    axis: {type: int, default: 0, doc: Negative counts from the end.}
  dtypes: {cpu: [floats], cuda: [floats]}

- op: resize_taps
  doc: >
    The tables with which `resample` resizes one axis. They depend on sizes alone, so a plan holds them as
    constants. A place that `crop` puts outside the input has no taps.
  inputs: []
  outputs: [index, weight]
  attributes:
    input_size: {type: size, doc: The axis's size.}
    output_size: {type: size, doc: Its size in the result.}
    scale: {type: number, optional: true, doc: The magnification. The default is `output_size / input_size`.}
    filter: {type: choice, choices: [nearest, linear, cubic, lanczos], default: linear, doc: How elements are weighed.}
    coordinates:
      type: choice
      choices: [half_pixel, half_pixel_symmetric, pytorch_half_pixel, align_corners, asymmetric, half_pixel_unshifted, crop]
      default: half_pixel
      doc: >
        Where an element of the result lies in the input, as in ONNX's Resize. `half_pixel_unshifted` is its
        `tf_half_pixel_for_nn`, and `crop` its `tf_crop_and_resize`.
    nearest:
      type: choice
      choices: [floor, ceil, half_down, half_up]
      default: floor
      doc: How `nearest` rounds a coordinate.
    cubic_coefficient: {type: float, default: -0.75, doc: The `a` of the cubic filter.}
    antialias: {type: bool, default: false, doc: Widen the filter when shrinking.}
    exclude_outside:
      {type: bool, default: false, doc: Drop taps outside the input and rescale the rest. Otherwise the edge repeats.}
    crop_start: {type: number, default: 0.0, doc: Where `crop` starts as a fraction of the axis.}
    crop_end: {type: number, default: 1.0, doc: Where `crop` ends as a fraction of the axis.}
    arithmetic:
      type: choice
      choices: [onnx, pytorch_f32, pytorch_f64]
      default: onnx
      doc: Whose steps compute a coordinate. Their rounding decides which element is nearest.
    dtype: {type: dtype, default: f32, doc: The dtype of `weight`.}
  dtypes: {cpu: [i64]}
  gradient: zero
