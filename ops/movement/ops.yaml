- op: reshape
  doc: The same elements in row-major order under other sizes.
  inputs: [x]
  outputs: [y]
  attributes:
    shape: {type: sizes, doc: The result's sizes. None is inferred.}
  dtypes: {cpu: [all], cuda: [all]}
  view: true

- op: detach
  doc: The same tensor, through which no gradient flows.
  inputs: [x]
  outputs: [y]
  dtypes: {cpu: [all], cuda: [all]}
  view: true
  gradient: zero

- op: redirect
  doc: The elements of `x`, whose gradient goes to `receiver` instead. The two have one type.
  inputs: [x, receiver]
  outputs: [y]
  dtypes: {cpu: [all], cuda: [all]}
  view: true

- op: bitcast
  doc: >
    The same bytes as another dtype. A narrower dtype adds a last axis for the parts of each element, and a
    wider one takes that axis away, so c64[n] and f32[n,2] are casts of each other. A gradient flows between
    a complex dtype and its parts alone.
  inputs: [x]
  outputs: [y]
  attributes:
    dtype: {type: dtype, doc: The result's dtype. It is not bool.}
  dtypes: {cpu: [all], cuda: [all]}
  view: true

- op: cast
  doc: >
    Converts each element: to bool by `!= 0`, floats to integers toward zero, integers to narrower ones by
    wrapping, and complex numbers to reals by their real part.
  inputs: [x]
  outputs: [y]
  attributes:
    dtype: {type: dtype, doc: The result's dtype.}
  dtypes: {cpu: [all], cuda: [all]}

- op: broadcast
  doc: Repeats along new leading axes and along axes of size 1.
  inputs: [x]
  outputs: [y]
  attributes:
    shape: {type: sizes, doc: The result's sizes.}
  dtypes: {cpu: [all], cuda: [all]}

- op: unbroadcast
  doc: Sums over the axes that a broadcast from `shape` would have repeated along.
  inputs: [x]
  outputs: [y]
  attributes:
    shape: {type: sizes, doc: The result's sizes.}
  dtypes: {cpu: [floats], cuda: [floats]}

- op: permute
  doc: Reorders the axes.
  inputs: [x]
  outputs: [y]
  attributes:
    order: {type: ints, older_names: [perm], doc: "The result's axis i is the input's axis order[i]."}
  dtypes: {cpu: [all], cuda: [all]}

- op: slice
  doc: Evenly spaced elements along every axis. All of them lie within the input.
  inputs: [x]
  outputs: [y]
  attributes:
    starts: {type: sizes, doc: The first position along each axis.}
    steps: {type: sizes, doc: The distance between positions along each axis. Negative runs backwards.}
    shape: {type: sizes, doc: The result's sizes.}
  dtypes: {cpu: [all], cuda: [all]}

- op: splice
  doc: "`x` with the elements that `slice` would take replaced by those of `part`."
  inputs: [x, part]
  outputs: [y]
  attributes:
    starts: {type: sizes, doc: The first position along each axis.}
    steps: {type: sizes, doc: The distance between positions along each axis. Negative runs backwards.}
  dtypes: {cpu: [all], cuda: [all]}

- op: pad
  doc: Surrounds a tensor with one value. A negative width cuts.
  inputs: [x, fill]
  outputs: [y]
  attributes:
    before: {type: sizes, doc: The width in front of each axis.}
    after: {type: sizes, doc: The width behind each axis.}
  dtypes: {cpu: [all], cuda: [all]}

- op: concat
  doc: Joins tensors whose other sizes agree.
  inputs: [parts]
  variadic: parts
  outputs: [y]
  attributes:
    axis: {type: int, default: 0, older_names: [dim], doc: Negative counts from the end.}
  dtypes: {cpu: [all], cuda: [all]}
