- op: matmul
  doc: Matrix products over the last two axes. The axes before them broadcast. Integers wrap.
  inputs: [a, b]
  outputs: [y]
  attributes:
    transpose_a: {type: bool, default: false, doc: Swap the last two axes of `a` first.}
    transpose_b: {type: bool, default: false, doc: Swap the last two axes of `b` first.}
  dtypes: {cpu: [numbers], cuda: [floats]}
