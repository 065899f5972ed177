# Each way that the CUDA device convolves.

conv:
  - name: cuda_depthwise_3
    inputs: ["T[2,5,13,14]", "T[5,1,3,3]", "T[5]"]
    attributes: {groups: 5, strides: [2], pads_before: [1], pads_after: [1]}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_depthwise_5
    inputs: ["T[2,9,10,6]", "T[6,1,5,5]", "none"]
    attributes: {groups: 6, pads_before: [2], pads_after: [2], channels_last: true}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_depthwise_7
    inputs: ["T[1,3,9,9]", "T[3,1,7,7]", "none"]
    attributes: {groups: 3, pads_before: [3], pads_after: [3]}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_two_per_channel
    inputs: ["T[2,3,20]", "T[6,1,4]", "T[6]"]
    attributes: {groups: 3, dilations: [2]}
    dtypes: [f16, f32, f64]
    gradient: false
  - {name: cuda_pointwise, inputs: ["T[3,8,7,7]", "T[12,8,1,1]", "T[12]"], dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_one_place, inputs: ["T[3,8,1,1]", "T[12,8,1,1]", "T[12]"], dtypes: [f16, f32, f64], gradient: false}
  - name: cuda_unfolded
    inputs: ["T[2,3,17,19]", "T[16,3,3,4]", "T[16]"]
    attributes: {strides: [2, 1], dilations: [1, 2], pads_before: [1, -1], pads_after: [2, 3]}
    dtypes: [f32]
    gradient: false
  - {name: cuda_unfolded_to_one_place, inputs: ["T[3,4,5]", "T[17,4,5]", "none"], dtypes: [f32], gradient: false}
  - name: cuda_packed_weight
    inputs: ["T[2,9,9,8]", "const T[16,8,3,3]", "T[16]"]
    attributes: {channels_last: true, pads_before: [1], pads_after: [1]}
    dtypes: [f16, f32, f64]
    gradient: false
  - name: cuda_uneven_pads
    inputs: ["T[2,9,9,4]", "T[6,4,3,3]", "none"]
    attributes: {channels_last: true, pads_before: [-1, 0], pads_after: [2, 1]}
    dtypes: [f16, f32, f64]
    gradient: false

conv_transpose:
  - name: cuda_uneven_pads
    inputs: ["T[2,4,5,5]", "T[4,3,3,3]", "T[3]"]
    attributes: {strides: [2], pads_before: [0], pads_after: [1]}
    dtypes: [f16, f32, f64]
    gradient: false

conv_weight_gradient:
  - name: cuda_channels_last
    inputs: ["T[2,9,9,4]", "T[2,9,9,6]"]
    attributes: {kernel_size: [3, 3], channels_last: true, pads_before: [1], pads_after: [1]}
    dtypes: [f16, f32, f64]
    gradient: false
