# More than one CUDA tile of queries, keys, depth and width.

attention:
  - name: cuda_packed
    inputs: ["T[1,2,40,64]", "T[1,1,70,64]", "T[1,1,70,64]", "T[1,1,1,70]"]
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_odd
    inputs: ["T[1,1,35,67]", "T[1,1,66,67]", "T[1,1,66,70]", "bool[1,1,35,66]"]
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_causal
    inputs: ["T[1,1,100,8]", "T[1,1,100,8]", "T[1,1,100,8]", "none"]
    attributes: {causal: true}
    dtypes: [f16, f32, f64]
    gradient: false
