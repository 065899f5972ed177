- op: triangular_solve
  doc: >
    The `x` of `a x = b`, where one triangle of `a` alone is read. Here and below, the last two axes are matrices,
    and the axes before them agree.
  inputs: [a, b]
  outputs: [x]
  attributes:
    upper: {type: bool, default: false, doc: Read the upper triangle. Otherwise the lower.}
    unit_diagonal: {type: bool, default: false, doc: Take the diagonal to be ones.}
  dtypes: {cpu: [f32, f64]}

- op: lu
  doc: >
    LU factorisation with partial pivoting. `factors` holds U, and below its diagonal L, whose own diagonal is
    ones. Step i swapped row i with row `pivots[i]`.
  inputs: [a]
  outputs: [factors, pivots]
  dtypes: {cpu: [f32, f64]}

- op: pivot_order
  doc: The original row that stands at each place after the swaps of `lu`.
  inputs: [pivots]
  outputs: [order]
  attributes:
    rows: {type: size, doc: How many rows there are.}
  dtypes: {cpu: [i64]}
  gradient: zero

- op: cholesky
  doc: >
    The lower triangle L with L Lᵀ = (a + aᵀ) / 2. `failed_at` is 0, or the order of the first leading minor that
    is not positive definite.
  inputs: [a]
  outputs: [l, failed_at]
  dtypes: {cpu: [f32, f64]}

- op: qr
  doc: Householder QR factorisation, with LAPACK's signs.
  inputs: [a]
  outputs: [q, r]
  attributes:
    complete: {type: bool, default: false, doc: Make `q` square. A tall matrix then has no gradient.}
  dtypes: {cpu: [f32, f64]}

- op: eigh
  doc: The ascending eigenvalues of (a + aᵀ) / 2, and its eigenvectors as columns. Their signs are arbitrary.
  inputs: [a]
  outputs: [values, vectors]
  dtypes: {cpu: [f32, f64]}

- op: svd
  doc: The singular value decomposition a = u diag(s) vᵀ, with `s` descending. The vectors' signs are arbitrary.
  inputs: [a]
  outputs: [u, s, v]
  attributes:
    complete: {type: bool, default: false, doc: Make `u` and `v` square.}
  dtypes: {cpu: [f32, f64]}

- op: pinv
  doc: >
    The pseudo-inverse, with the singular values up to a matrix's `cutoff` taken as zero. Unlike one built from
    `svd`, it has a gradient where singular values repeat or vanish.
  inputs: [a, cutoff]
  outputs: [inverse]
  attributes:
    symmetric: {type: bool, default: false, doc: "Read the lower triangle alone. As in PyTorch, the gradient reads all of `a`."}
  dtypes: {cpu: [f32, f64]}

- op: matrix_exp
  doc: The matrix exponential.
  inputs: [a]
  outputs: [y]
  dtypes: {cpu: [f32, f64]}
