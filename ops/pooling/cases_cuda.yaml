# Each unrolled CUDA kernel, and the one that loops.

max_pool:
  - name: cuda_3x3
    inputs: ["T[2,3,33,35]"]
    attributes: {kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1]}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_2x2x2
    inputs: ["T[2,3,7,9,11]"]
    attributes: {kernel_size: [2], ceil_mode: true}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_3x3x3
    inputs: ["T[2,7,9,11,3]"]
    attributes: {kernel_size: [3], strides: [2], dilations: [2], channels_last: true}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_packs_of_channels
    inputs: ["T[2,9,11,16]"]
    attributes: {kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1], channels_last: true}
    dtypes: [f16, bf16]
    gradient: false

average_pool:
  - name: cuda_packs_of_channels
    inputs: ["T[2,9,11,16]"]
    attributes: {kernel_size: [3, 2], pads_before: [1], pads_after: [1], channels_last: true}
    dtypes: [f16, bf16]
    gradient: false
  - name: cuda_2x2
    inputs: ["T[2,33,35,3]"]
    attributes: {kernel_size: [2], channels_last: true}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_3x3x3
    inputs: ["T[2,3,7,9,11]"]
    attributes: {kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1], count_include_pad: true}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_by_rows
    inputs: ["T[2,3,9,11,40]"]
    attributes: {kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1]}
    dtypes: [f32]
    gradient: false
  - name: cuda_by_adaptive_rows
    inputs: ["T[1,2,5,7,12]"]
    attributes: {output_size: [3, 7, 7]}
    dtypes: [f32]
    gradient: false
  - name: cuda_large
    inputs: ["T[2,3,33,35]"]
    attributes: {output_size: [4, 5]}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_global
    inputs: ["T[2,7,7,40]"]
    attributes: {global: true, channels_last: true}
    dtypes: [f16, f32, f64]
    gradient: false

fractional_max_pool:
  - name: cuda_planes
    inputs: ["T[2,3,40,44]", "f32[2,3,2]:0..1"]
    attributes: {output_size: [28, 30], kernel_size: [3]}
    dtypes: [f32]
    gradient: false
  - name: cuda_disjoint
    inputs: ["T[2,3,9,14,15]", "f32[2,3,3]:0..1"]
    attributes: {output_size: [6, 9, 11]}
    dtypes: [f32]
    gradient: false
