# The vector forms of the formulas, over their whole range and at its edges.

exp:
  - {name: vector_range, inputs: ["T[3001]:-20..20"], dtypes: &single [f32], gradient: false}
  - &edges {name: vector_edges, inputs: ["T[19]=nan,inf,-inf,0,-0.0,1e-40,-1e-40,1e-20,1,-1,20,-20,88.5,-88.5,-100,200,-200,3e38,-3e38"], dtypes: *single, gradient: false}
log: [{name: vector_range, inputs: ["T[3001]:0.001..4"], dtypes: *single, gradient: false}, *edges]
tanh: &curve [{name: vector_range, inputs: ["T[3001]:-7..7"], dtypes: *single, gradient: false}, *edges]
erf: *curve
sigmoid: *curve
silu: *curve
gelu: *curve
gelu_tanh: *curve
hardsigmoid: *curve
relu: *curve
rsqrt: [*edges]
maximum: &pairs
  - {name: vector_edges, inputs: ["T[9]=nan,1,nan,inf,-inf,0,2,-3,1", "T[9]=1,nan,nan,inf,-inf,0,1,-2,1"], dtypes: [f16, bf16, f32], gradient: false}
minimum: *pairs
equal: *pairs
less: *pairs
less_equal: *pairs
greater: *pairs
greater_equal: *pairs
where:
  - {name: vector_tail, inputs: ["bool[3,37]", "T[3,37]", "T[]"], dtypes: *single, gradient: false}
