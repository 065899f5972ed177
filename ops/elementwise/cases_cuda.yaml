# Each way that the CUDA kernel reads an operand, over several blocks.

add:
  - {name: cuda_tail, inputs: ["T[2051]", "T[2051]"], dtypes: [bool, i8, u64, f16, f32, f64], gradient: false}
  - {name: cuda_groups, inputs: ["T[1100001]", "T[]"], dtypes: [f16], gradient: false}
  - {name: cuda_rows, inputs: ["T[37,64]", "T[64]"], dtypes: [i8, f16, f32, f64], gradient: false}
  - {name: cuda_repeated, inputs: ["T[3,5,200]", "T[5,1]"], dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_scattered, inputs: ["T[3,5,7,7]", "T[5,1,1]"], dtypes: [f16, f32, f64], gradient: false}

bitwise_not:
  - {name: cuda_tail, inputs: ["T[1027]"], gradient: false}

where:
  - {name: cuda_packs, inputs: ["bool[9,1,32]", "T[5,32]", "T[]"], dtypes: [i16, f16, f32], gradient: false}
