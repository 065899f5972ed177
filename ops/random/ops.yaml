- op: random
  doc: >
    One draw from the run's random stream, or from a recording. Each distribution is one of PyTorch's innermost
    draws, and takes these `parameters` or operands:
    `uniform` (low, high);
    `normal` and `log_normal` (mean, deviation);
    `integer` (lowest, highest), both included;
    `permutation` of a result of rank 1;
    `exponential` (rate);
    `cauchy` (median, scale);
    `geometric` (probability);
    `bernoulli` (probability), or the probabilities as `first`;
    `poisson` of the rates `first`;
    `gamma` of the concentrations `first`, and `dirichlet` of those along its last axis;
    `binomial` of the counts `first` and the probabilities `second`;
    `categorical`, positions along the last axis of the weights `first`, with replacement;
    `leak` (low, high), uniform where `first` is at most 0, and else 1.
    Operands have the result's shape, but for the last axis of `categorical`.
  inputs: [first, second]
  optional: [first, second]
  outputs: [y]
  attributes:
    distribution:
      type: choice
      choices: [uniform, normal, log_normal, integer, permutation, exponential, cauchy, geometric, bernoulli, poisson,
                gamma, dirichlet, binomial, categorical, leak]
      doc: What to draw.
    shape: {type: sizes, doc: The result's sizes.}
    dtype: {type: dtype, doc: The result's dtype.}
    parameters: {type: numbers, default: [], doc: The distribution's numbers.}
    order:
      type: ints
      default: []
      doc: The axes from the slowest to the fastest as a seeded stream fills the result. Empty is row-major.
  typed_by: output
  dtypes: {cpu: [real]}
  control: true
