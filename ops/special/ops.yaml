# Functions that are too rare to earn a kernel on every device. They run on the host.

- op: special
  doc: A special function of each element.
  inputs: [x]
  outputs: [y]
  attributes:
    function:
      type: choice
      choices: [erfinv, erfcx, ndtri, log_ndtr, lgamma, airy_ai, bessel_j0, bessel_j1, bessel_y0, bessel_y1,
                bessel_i0e, bessel_i1e, bessel_k0e, bessel_k1e]
      doc: As SciPy names them. A final `e` scales I by exp(-|x|) and K by exp(x).
  dtypes: {cpu: [floats]}

- op: polygamma
  doc: A derivative of the digamma function.
  inputs: [x]
  outputs: [y]
  attributes:
    order: {type: int, default: 0, doc: Which derivative. 0 is the digamma function itself.}
  dtypes: {cpu: [floats]}

- op: zeta
  doc: The Hurwitz zeta function of operands that have one shape. Only `q` has a gradient.
  inputs: [x, q]
  outputs: [y]
  dtypes: {cpu: [floats]}

- op: incomplete_gamma
  doc: The regularised incomplete gamma function of operands that have one shape. Only `x` has a gradient.
  inputs: [a, x]
  outputs: [y]
  attributes:
    upper: {type: bool, default: false, doc: Integrate from `x` up. Otherwise from 0 to `x`.}
  dtypes: {cpu: [floats]}

- op: orthogonal_polynomial
  doc: A classical polynomial at `x`, which has the shape of `degree`. A negative degree gives 0.
  inputs: [x, degree]
  outputs: [y]
  attributes:
    kind:
      type: choice
      choices: [chebyshev_t, chebyshev_u, chebyshev_v, chebyshev_w, hermite_h, hermite_he, laguerre, legendre]
      doc: The family of polynomials.
  dtypes: {cpu: [floats]}
  gradient: missing
