# Each size of team in the CUDA kernels, with and without packs.

softmax:
  - {name: cuda_warps, inputs: ["T[9,200]"], dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_long_odd, inputs: ["T[2,3001]"], dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_strided, inputs: ["T[3,45,37]"], attributes: {axis: 1}, dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_many_lines, inputs: ["T[2,34000]"], attributes: {axis: 0}, dtypes: [f32], gradient: false}

layer_norm:
  - {name: cuda_packs, inputs: ["T[5,768]", "T[768]", "T[768]"], dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_many_rows, inputs: ["T[2200,12]", "T[12]", "none"], dtypes: [f32], gradient: false}
  - {name: cuda_packs_far_from_zero, inputs: ["T[3,304]:1000..1001", "none", "T[304]"], dtypes: [f16, f32], gradient: false}
  - {name: cuda_far_from_zero, inputs: ["T[3,301]:1000..1001", "none", "none"], dtypes: [f32], gradient: false}

group_norm:
  - name: cuda_packs
    inputs: ["T[2,6,10,10]", "T[6]", "T[6]"]
    attributes: {groups: 2}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_channels_last
    inputs: ["T[2,9,9,16]", "T[16]", "T[16]"]
    attributes: {groups: 2, channels_last: true}
    dtypes: [f16, f32, f64]
    gradient: false

batch_norm:
  - name: cuda_packs_across_channels
    inputs: ["T[4,5,7,7]", "T[5]", "T[5]:0.5..2", "T[5]", "T[5]"]
    dtypes: [f16, f32, f64]
    gradient: false

rms_norm:
  - {name: cuda_long_rows, inputs: ["T[3,9000]", "T[9000]"], dtypes: [bf16, f32], gradient: false}
