- op: wrap_index
  doc: Checks indices against a size, and counts negative ones from the end. The result is i64.
  inputs: [index]
  outputs: [y]
  attributes:
    size: {type: size, doc: The length of the axis that they index.}
  dtypes: {cpu: [integers], cuda: [integers]}
  gradient: zero

- op: take
  doc: >
    Whole slices along an axis, which the axes of `index` replace in the result. Here and below, indices are
    i64, and one that is negative or too large is an error.
  inputs: [x, index]
  outputs: [y]
  attributes:
    axis: {type: int, default: 0, older_names: [dim], doc: Negative counts from the end.}
  dtypes: {cpu: [all], cuda: [all]}

- op: put
  doc: "`x` with `updates` combined into the slices that `take` would read, in the order of `index`."
  inputs: [x, index, updates]
  outputs: [y]
  attributes:
    axis: {type: int, default: 0, older_names: [dim], doc: Negative counts from the end.}
    accumulate: {type: bool, default: false, doc: Add. Otherwise the last update of a place stands.}
  dtypes: {cpu: [all], cuda: [all]}

- op: gather
  doc: >
    Single elements along an axis. `index` has the sizes of `x` along every other axis, and gives the result's.
  inputs: [x, index]
  outputs: [y]
  attributes:
    axis: {type: int, default: 0, older_names: [dim], doc: Negative counts from the end.}
  dtypes: {cpu: [all], cuda: [all]}

- op: scatter
  doc: "`x` with `updates` combined into the elements that `gather` would read, in the order of `index`."
  inputs: [x, index, updates]
  outputs: [y]
  attributes:
    axis: {type: int, default: 0, older_names: [dim], doc: Negative counts from the end.}
    combine:
      type: choice
      choices: [replace, add, mul, min, max]
      default: replace
      doc: How an update meets what is there. `min` and `max` keep NaN.
  dtypes: {cpu: [real], cuda: [real]}

- op: count_true
  doc: The number of true elements, as an i64 of rank 0.
  inputs: [mask]
  outputs: [count]
  dtypes: {cpu: [bool], cuda: [bool]}
  gradient: zero

- op: nonzero
  doc: The positions of the true elements in row-major order, as i64[count, rank].
  inputs: [mask]
  outputs: [positions]
  attributes:
    count: {type: size, doc: How many rows. Rows beyond the true elements are -1.}
  dtypes: {cpu: [bool], cuda: [bool]}
  gradient: zero
