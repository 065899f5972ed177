# In all of these NaN is larger than any number, equal elements keep their order, and positions are i64.

- op: sort
  doc: The elements along an axis in order, and where each came from. The sort is stable, and NaN is the largest.
  inputs: [x]
  outputs: [values, indices]
  attributes:
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
    descending: {type: bool, default: false, doc: Put the largest first.}
  dtypes: {cpu: [real], cuda: [real]}

- op: topk
  doc: The first `k` places of `sort`.
  inputs: [x]
  outputs: [values, indices]
  attributes:
    k: {type: size, doc: How many. At most the length of the axis.}
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
    largest: {type: bool, default: true, doc: Take the largest first. Otherwise the smallest first.}
  dtypes: {cpu: [real], cuda: [real]}

- op: searchsorted
  doc: >
    Where each value would go in the ascending last axis of `sorted`, which has rank 1 or else the leading sizes
    of `values`.
  inputs: [sorted, values]
  outputs: [indices]
  attributes:
    right: {type: bool, default: false, doc: Go behind equal elements. Otherwise in front of them.}
  dtypes: {cpu: [real], cuda: [real]}
  gradient: zero

- op: order_rows
  doc: The positions of a matrix's rows in stable lexicographic order.
  inputs: [x]
  outputs: [indices]
  dtypes: {cpu: [real]}
  gradient: zero
