- op: cumsum
  doc: The running sum along one axis.
  inputs: [x]
  outputs: [y]
  attributes:
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
    flatten: {type: bool, default: false, doc: Scan all elements in row-major order into a result of rank 1.}
    exclusive: {type: bool, default: false, doc: Omit the current element. The scan opens at 0.}
    reverse: {type: bool, default: false, doc: Scan from the last element to the first.}
  dtypes: {cpu: [numbers], cuda: [numbers]}

- op: cumprod
  doc: The running product along one axis.
  inputs: [x]
  outputs: [y]
  attributes:
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
    flatten: {type: bool, default: false, doc: Scan all elements in row-major order into a result of rank 1.}
    exclusive: {type: bool, default: false, doc: Omit the current element. The scan opens at 1.}
    reverse: {type: bool, default: false, doc: Scan from the last element to the first.}
  dtypes: {cpu: [numbers], cuda: [numbers]}

- op: logcumsumexp
  doc: Running log(sum(exp(x))) along one axis. Large inputs do not overflow.
  inputs: [x]
  outputs: [y]
  attributes:
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
    flatten: {type: bool, default: false, doc: Scan all elements in row-major order into a result of rank 1.}
    exclusive: {type: bool, default: false, doc: Omit the current element. The scan opens at -inf.}
    reverse: {type: bool, default: false, doc: Scan from the last element to the first.}
    dtype: {type: dtype, optional: true, doc: The result's floating dtype. The input is cast to it first.}
  dtypes: {cpu: [floats], cuda: [floats]}

- op: linear_scan
  doc: >
    The recurrence y[i] = factor[i] * y[i - 1] + term[i] along one axis of operands that have one shape. It opens
    at y[0] = term[0]. The gradients of the other scans are made of it.
  inputs: [factor, term]
  outputs: [y]
  attributes:
    axis: {type: int, default: -1, doc: Negative counts from the end.}
    reverse: {type: bool, default: false, doc: "Run from the last element to the first, on y[i + 1]."}
  dtypes: {cpu: [floats], cuda: [floats]}

- op: cummax
  doc: The largest element so far along one axis, and its position. NaN wins, and so does the last of equals.
  inputs: [x]
  outputs: [values, indices]
  attributes:
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
  dtypes: {cpu: [real], cuda: [real]}

- op: cummin
  doc: The smallest element so far along one axis, and its position. NaN wins, and so does the last of equals.
  inputs: [x]
  outputs: [values, indices]
  attributes:
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
  dtypes: {cpu: [real], cuda: [real]}
