# Operands broadcast as in NumPy and share one dtype. formulas.h holds each op's arithmetic.

# Arithmetic. Integers wrap on overflow, and dividing one by zero is an error.

- op: add
  doc: a + b. On bool it is `or`.
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true

- op: sub
  doc: a - b
  inputs: [a, b]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true

- op: mul
  doc: a * b. On bool it is `and`.
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true

- op: div
  doc: a / b. Integers round toward zero.
  inputs: [a, b]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true

- op: floor_divide
  doc: a / b rounded toward minus infinity, as in Python.
  inputs: [a, b]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true
  gradient: zero

- op: remainder
  doc: What `floor_divide` leaves. It has the sign of `b`.
  inputs: [a, b]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true

- op: fmod
  doc: What division toward zero leaves. It has the sign of `a`.
  inputs: [a, b]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true

- op: pow
  doc: a to the power b. An integer to a negative power rounds toward zero.
  inputs: [a, b]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true

- op: neg
  doc: The opposite of x.
  inputs: [x]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true

- op: abs
  doc: The magnitude of x.
  inputs: [x]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true
  kinks: [0]

- op: sign
  doc: 1, 0 or -1. NaN gives 0.
  inputs: [x]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true
  gradient: zero
  kinks: [0]

- op: reciprocal
  doc: 1 / x
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: maximum
  doc: The larger operand. NaN wins. A tie shares the gradient.
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  compares: true

- op: minimum
  doc: The smaller operand. NaN wins. A tie shares the gradient.
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  compares: true

- op: clamp
  doc: minimum(maximum(x, low), high). On a bound the gradient goes to `x`.
  inputs: [x, low, high]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true
  compares: true

- op: floor
  doc: Rounds down.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true
  gradient: zero

- op: ceil
  doc: Rounds up.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true
  gradient: zero

- op: round
  doc: Rounds to the nearest integer, ties to even.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true
  gradient: zero

- op: trunc
  doc: Rounds toward zero.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true
  gradient: zero

# Powers, logarithms and angles.

- op: sqrt
  doc: The square root.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: rsqrt
  doc: 1 / sqrt(x)
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: hypot
  doc: sqrt(a * a + b * b), without overflow on the way.
  inputs: [a, b]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: exp
  doc: e to the power x.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: expm1
  doc: exp(x) - 1, accurate near 0.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: log
  doc: The natural logarithm.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: log1p
  doc: log(1 + x), accurate near 0.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: log2
  doc: The logarithm to base 2, exact at its powers.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: log10
  doc: The logarithm to base 10.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: log_add_exp
  doc: log(exp(a) + exp(b)), without overflow on the way.
  inputs: [a, b]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: sin
  doc: The sine.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: cos
  doc: The cosine.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: tan
  doc: The tangent.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: asin
  doc: The inverse sine.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: acos
  doc: The inverse cosine.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: atan
  doc: The inverse tangent.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: atan2
  doc: The angle of the point whose height is `a` and whose abscissa is `b`.
  inputs: [a, b]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: sinh
  doc: The hyperbolic sine.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: cosh
  doc: The hyperbolic cosine.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: tanh
  doc: The hyperbolic tangent.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: asinh
  doc: The inverse hyperbolic sine.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: acosh
  doc: The inverse hyperbolic cosine.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: atanh
  doc: The inverse hyperbolic tangent.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: erf
  doc: The error function.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: erfc
  doc: 1 - erf(x), accurate for large x.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

# Activations that are common enough to deserve one pass.

- op: sigmoid
  doc: 1 / (1 + exp(-x))
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: relu
  doc: maximum(x, 0), with no gradient at 0.
  inputs: [x]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true
  kinks: [0]

- op: gelu
  doc: x times the normal distribution function of x.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: gelu_tanh
  doc: The approximation of `gelu` by tanh.
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: silu
  doc: x * sigmoid(x)
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true

- op: hardtanh
  doc: The values of `clamp`, but on a bound the gradient goes to that bound.
  inputs: [x, low, high]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true
  compares: true

- op: hardsigmoid
  doc: clamp(x + 3, 0, 6) / 6
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true
  kinks: [-3, 3]

- op: hardswish
  doc: x * clamp(x + 3, 0, 6) / 6
  inputs: [x]
  dtypes: {cpu: [floats], cuda: [floats]}
  elementwise: true
  kinks: [-3, 3]

# Questions, which give bool, and the choice by one.

- op: equal
  doc: a == b
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  gradient: zero
  compares: true

- op: not_equal
  doc: a != b
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  gradient: zero
  compares: true

- op: less
  doc: a < b
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  gradient: zero
  compares: true

- op: less_equal
  doc: a <= b
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  gradient: zero
  compares: true

- op: greater
  doc: a > b
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  gradient: zero
  compares: true

- op: greater_equal
  doc: a >= b
  inputs: [a, b]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  gradient: zero
  compares: true

- op: is_nan
  doc: Whether x is NaN.
  inputs: [x]
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true
  gradient: zero

- op: sign_bit
  doc: Whether x is negative, as -0 is too.
  inputs: [x]
  dtypes: {cpu: [numbers], cuda: [numbers]}
  elementwise: true
  gradient: zero

- op: logical_and
  doc: Whether both are true.
  inputs: [a, b]
  dtypes: {cpu: [bool], cuda: [bool]}
  elementwise: true
  gradient: zero

- op: logical_or
  doc: Whether either is true.
  inputs: [a, b]
  dtypes: {cpu: [bool], cuda: [bool]}
  elementwise: true
  gradient: zero

- op: logical_xor
  doc: Whether just one is true.
  inputs: [a, b]
  dtypes: {cpu: [bool], cuda: [bool]}
  elementwise: true
  gradient: zero

- op: logical_not
  doc: Whether x is false.
  inputs: [x]
  dtypes: {cpu: [bool], cuda: [bool]}
  elementwise: true
  gradient: zero

- op: where
  doc: The element of `a` where the bool `condition` is true, and else that of `b`.
  inputs: [condition, a, b]
  typed_by: a
  dtypes: {cpu: [real], cuda: [real]}
  elementwise: true

# Integers and their bits.

- op: bitwise_and
  doc: The bits that are set in both.
  inputs: [a, b]
  dtypes: {cpu: [bool, integers], cuda: [bool, integers]}
  elementwise: true
  gradient: zero

- op: bitwise_or
  doc: The bits that are set in either.
  inputs: [a, b]
  dtypes: {cpu: [bool, integers], cuda: [bool, integers]}
  elementwise: true
  gradient: zero

- op: bitwise_xor
  doc: The bits that are set in just one.
  inputs: [a, b]
  dtypes: {cpu: [bool, integers], cuda: [bool, integers]}
  elementwise: true
  gradient: zero

- op: bitwise_not
  doc: Flips every bit.
  inputs: [x]
  dtypes: {cpu: [bool, integers], cuda: [bool, integers]}
  elementwise: true
  gradient: zero

- op: shift_left
  doc: a << b. A count that is negative or reaches the width gives 0.
  inputs: [a, b]
  dtypes: {cpu: [integers], cuda: [integers]}
  elementwise: true
  gradient: zero

- op: shift_right
  doc: a >> b. A count that is negative or reaches the width leaves only the sign.
  inputs: [a, b]
  dtypes: {cpu: [integers], cuda: [integers]}
  elementwise: true
  gradient: zero

- op: gcd
  doc: The greatest common divisor of the magnitudes.
  inputs: [a, b]
  dtypes: {cpu: [integers], cuda: [integers]}
  elementwise: true
  gradient: zero
