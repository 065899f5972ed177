random:
  - {name: one_integer, inputs: ["none", "none"],
     attributes: {distribution: integer, shape: [2], dtype: T, parameters: [1, 1]}, expect: ["[2]=1,1"],
     gradient: false}
  - {name: certain_coins, inputs: ["T[2]=0,1", "none"], attributes: {distribution: bernoulli, shape: [2], dtype: T},
     expect: ["[2]=0,1"], dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: one_class_a_row, inputs: ["T[2,3]=0,0,1,1,0,0", "none"],
     attributes: {distribution: categorical, shape: [2, 2], dtype: i64}, expect: ["[2,2]=2,2,0,0"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: no_probability, inputs: ["none", "none"],
     attributes: {distribution: bernoulli, shape: [2], dtype: T, parameters: [1.5]}, error: from 0 to 1}
  - {name: missing_parameter, inputs: ["none", "none"],
     attributes: {distribution: uniform, shape: [2], dtype: T, parameters: [0]}, dtypes: [f16, bf16, f32, f64],
     error: takes 2 parameters}
