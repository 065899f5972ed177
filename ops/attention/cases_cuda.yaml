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
  - name: cuda_tensor_cores_deep
    inputs: ["T[2,4,70,128]", "T[2,2,131,128]", "T[2,2,131,72]", "none"]
    dtypes: [f16, bf16]
    gradient: false
  - name: cuda_tensor_cores_causal
    inputs: ["T[1,2,200,40]", "T[1,2,150,40]", "T[1,2,150,40]", "none"]
    attributes: {causal: true}
    dtypes: [f16, bf16]
    gradient: false
  - name: cuda_tensor_cores_hidden_rows
    inputs: ["T[2,1,33,16]", "T[2,1,66,16]", "T[2,1,66,8]", "bool[2,1,33,1]"]
    dtypes: [f16, bf16]
    gradient: false
  - name: cuda_hopper_grouped
    inputs: ["T[1,4,260,128]", "T[1,2,390,128]", "T[1,2,390,128]:0..2", "none"]
    attributes: {causal: true}
    dtypes: [f16, bf16]
    gradient: false
  - name: cuda_hopper_bias
    inputs: ["T[2,2,130,32]", "T[2,2,650,32]", "T[2,2,650,64]", "T[1,2,130,650]"]
    dtypes: [f16, bf16]
    gradient: false
  - name: cuda_hopper_large_bias
    inputs: ["T[1,1,70,16]", "T[1,1,140,16]", "T[1,1,140,16]", "T[1,1,70,1]:-700..-300"]
    dtypes: [f16]
    gradient: false
  - name: cuda_hopper_hidden_tiles
    inputs: ["T[2,1,70,16]", "T[2,1,300,16]", "T[2,1,300,8]", "bool[2,1,1,1]=0,1"]
    dtypes: [f16, bf16]
    gradient: false
  - name: cuda_hopper_paired_tiles
    inputs: ["T[9,5,300,8]", "T[9,1,70,8]", "T[9,1,70,8]:0..2", "none"]
    attributes: {causal: true}
    dtypes: [f16]
    gradient: false
  - name: cuda_split
    inputs: ["T[2,6,1,80]", "T[2,2,700,80]", "T[2,2,700,40]", "bool[2,1,1,700]"]
    dtypes: [f16, bf16, f32]
    gradient: false
  - name: cuda_split_causal
    inputs: ["T[1,2,3,256]", "T[1,1,40,256]", "T[1,1,40,256]", "T[1,2,3,40]"]
    attributes: {causal: true}
    dtypes: [f16, f32]
    gradient: false
