- op: custom_backward
  doc: >
    The elements of `x`, which code with a backward pass of its own has computed from `operand`. That pass is not in
    the graph, so a gradient that would go through it is refused.
  inputs: [x, operand]
  outputs: [y]
  dtypes: {cpu: [all], cuda: [all]}
  view: true
  gradient: missing
