- op: fft
  doc: >
    The discrete Fourier transform along one axis, of any length and without scaling. The last axis of `x` holds
    the real and the imaginary part.
  inputs: [x]
  outputs: [y]
  attributes:
    axis: {type: int, default: 0, doc: Counts from the front. It is not the last axis.}
    inverse: {type: bool, default: false, doc: Turn by +i rather than by -i.}
  dtypes: {cpu: [f32, f64], cuda: [f32, f64]}
