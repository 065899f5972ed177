- op: sum
  doc: The sum over axes. Integers wrap on overflow.
  inputs: [x]
  outputs: [y]
  attributes:
    axes: {type: ints, older_names: [dim], doc: Negative counts from the end. An empty list reduces nothing.}
    keep_dims: {type: bool, default: false, older_names: [keepdim], doc: Keep the axes with size 1.}
  dtypes: {cpu: [numbers], cuda: [numbers]}

- op: mean
  doc: The mean over axes. That of no elements is NaN.
  inputs: [x]
  outputs: [y]
  attributes:
    axes: {type: ints, older_names: [dim], doc: Negative counts from the end. An empty list reduces nothing.}
    keep_dims: {type: bool, default: false, older_names: [keepdim], doc: Keep the axes with size 1.}
  dtypes: {cpu: [floats], cuda: [floats]}

- op: prod
  doc: The product over axes. Integers wrap on overflow.
  inputs: [x]
  outputs: [y]
  attributes:
    axes: {type: ints, older_names: [dim], doc: Negative counts from the end. An empty list reduces nothing.}
    keep_dims: {type: bool, default: false, older_names: [keepdim], doc: Keep the axes with size 1.}
  dtypes: {cpu: [numbers], cuda: [numbers]}

- op: max
  doc: The largest element over axes, or the dtype's lowest value where there is none. NaN wins; ties share the gradient.
  inputs: [x]
  outputs: [y]
  attributes:
    axes: {type: ints, older_names: [dim], doc: Negative counts from the end. An empty list reduces nothing.}
    keep_dims: {type: bool, default: false, older_names: [keepdim], doc: Keep the axes with size 1.}
  dtypes: {cpu: [real], cuda: [real]}

- op: min
  doc: The smallest element over axes, or the dtype's highest value where there is none. NaN wins; ties share the gradient.
  inputs: [x]
  outputs: [y]
  attributes:
    axes: {type: ints, older_names: [dim], doc: Negative counts from the end. An empty list reduces nothing.}
    keep_dims: {type: bool, default: false, older_names: [keepdim], doc: Keep the axes with size 1.}
  dtypes: {cpu: [real], cuda: [real]}

- op: arg_max
  doc: The position of the largest element along an axis that is not empty, as i64. NaN wins.
  inputs: [x]
  outputs: [index]
  attributes:
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
    keep_dims: {type: bool, default: false, older_names: [keepdim], doc: Keep the axis with size 1.}
    last: {type: bool, default: false, doc: Take the last of equal elements. Otherwise the first.}
  dtypes: {cpu: [real], cuda: [real]}
  gradient: zero

- op: arg_min
  doc: The position of the smallest element along an axis that is not empty, as i64. NaN wins.
  inputs: [x]
  outputs: [index]
  attributes:
    axis: {type: int, default: -1, older_names: [dim], doc: Negative counts from the end.}
    keep_dims: {type: bool, default: false, older_names: [keepdim], doc: Keep the axis with size 1.}
    last: {type: bool, default: false, doc: Take the last of equal elements. Otherwise the first.}
  dtypes: {cpu: [real], cuda: [real]}
  gradient: zero
