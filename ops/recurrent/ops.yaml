- op: fused_recurrent
  doc: >
    All steps of one direction of a recurrent layer, with the gates in PyTorch's order. `from_input` is the input's
    share of the gates, [length, batch, gates * size]. `weight`, [gates * size, size], and `bias` give the hidden
    state's. `state` and `last` are [1, batch, size], or for an LSTM [2, batch, size] with the cell state second.
    `outputs` is [length, batch, size].
  inputs: [from_input, state, weight, bias]
  optional: [bias]
  outputs: [outputs, last]
  attributes:
    cell: {type: choice, choices: [tanh, relu, gru, lstm], doc: What a step computes.}
    reverse: {type: bool, default: false, doc: The steps run from the last to the first.}
  dtypes: {cpu: [f32]}
  internal: true
  gradient: missing
