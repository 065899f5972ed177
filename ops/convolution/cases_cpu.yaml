# Phases of strided gradients, and sums that take several chunks or blocks.

conv:
  - {name: patch_blocks, inputs: ["T[2,6,17,15]", "T[8,3,3,2]", "T[8]"], attributes: {groups: 2, pads_before: [1]}, dtypes: &wide [f32, f64], gradient: false}
  - {name: vast_padding, inputs: ["T[1,2,3,3]", "T[2,2,1,1]", "none"], attributes: {strides: [1000000], pads_before: [1000000], pads_after: [1000000]}, dtypes: *wide, gradient: false}

conv_transpose:
  - {name: phases, inputs: ["T[2,5,4,6]", "const T[6,9,3,4]", "const T[18]"], attributes: {strides: [2, 3], pads_before: [1, 2], pads_after: [0, -2], groups: 2, channels_last: true}, dtypes: *wide, gradient: false}
  - {name: empty_phases, inputs: ["T[1,4,3,3]", "T[4,5,1,1]", "T[5]"], attributes: {strides: [2], pads_before: [-1, 0], pads_after: [-1]}, dtypes: *wide, gradient: false}
  - {name: channel_blocks, inputs: ["T[1,3,15,15]", "T[3,40,3,3]", "none"], attributes: {strides: [2, 1], dilations: [2], pads_before: [1]}, dtypes: *wide, gradient: false}
  - {name: infinite_weight, inputs: ["T[2,2,5]", "T[2,1,3]=inf,1,2,3,4,5", "none"], dtypes: *wide, gradient: false}
  - {name: infinite_constant, inputs: ["T[2,2,5]", "const T[2,1,3]=1,2,3,4,5,-inf", "none"], attributes: {strides: [2]}, dtypes: *wide, gradient: false}

conv_weight_gradient:
  - {name: chunks, inputs: ["T[3,20,19,5]", "T[3,20,19,21]"], attributes: {kernel_size: [3, 3], pads_before: [1], pads_after: [1], channels_last: true}, dtypes: *wide, gradient: false}
  - {name: phases, inputs: ["T[2,4,9,17]", "T[2,10,5,5]"], attributes: {kernel_size: [3, 3], strides: [2, 3], dilations: [1, 2], pads_before: [2, -1], pads_after: [0, 2], groups: 2}, dtypes: *wide, gradient: false}
  - {name: three_axes, inputs: ["T[2,3,5,4,6]", "T[2,8,2,4,5]"], attributes: {kernel_size: [3, 2, 2], strides: [2, 1, 1], pads_before: [0, 1, 0]}, dtypes: *wide, gradient: false}
  - {name: depthwise, inputs: ["T[2,6,6,9]", "T[2,4,4,9]"], attributes: {kernel_size: [3, 3], groups: 9, channels_last: true}, dtypes: *wide, gradient: false}
