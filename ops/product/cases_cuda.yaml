# The ways that a batch reaches cuBLASLt.

matmul:
  - name: cuda_shared_b
    inputs: ["T[3,17,24]", "T[40,24]"]
    attributes: {transpose_b: true}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_shared_a
    inputs: ["T[24,17]", "T[3,24,9]"]
    attributes: {transpose_a: true}
    dtypes: [f16, f32, f64]
    gradient: false
  - {name: cuda_copied_out, inputs: ["T[3,1,5,8]", "T[2,8,7]"], dtypes: [f16, f32, f64], gradient: false}
