# Each way that the CUDA device multiplies, and attention on one projection over more than one tile. Hopper's kernel
# takes larger tiles where there are enough of them.

fused_linear:
  - name: cuda_packed_weight
    inputs: ["T[520,12]", "const T[9,12]", "none", "T[9]", "T[520,9]"]
    attributes: {transposed: true, activation: relu}
    dtypes: [f32]
  - name: cuda_hopper_small_tiles
    inputs: ["T[70,600]:-0.1..0.1", "const T[600,72]", "none", "T[72]", "T[70,72]"]
    attributes: {activation: gelu}
    dtypes: &halves [f16, bf16]
  - name: cuda_hopper_narrow_tiles
    inputs: ["T[9000,8]", "T[40,8]", "f32[40]", "f32[40]", "none"]
    attributes: {transposed: true, activation: sigmoid}
    dtypes: [f16]
  - name: cuda_hopper_large_tiles
    inputs: ["T[8200,8]", "T[104,8]:-0.3..0.3", "none", "none", "T[8200,104]"]
    attributes: {transposed: true, activation: tanh}
    dtypes: [bf16]
  - name: cuda_one_row
    inputs: ["T[1,1,4104]:-0.1..0.1", "T[37,4104]", "T[37]", "T[37]", "T[1,1,37]"]
    attributes: {transposed: true, activation: silu}
  - {name: cuda_few_rows, inputs: ["T[3,24]", "T[301,24]", "none", "none", "none"], attributes: {transposed: true}}

fused_attention:
  - name: cuda_tiles
    inputs: ["T[1,70,48]", "T[1,70,48]", "T[1,70,48]", "none"]
    attributes: {heads: 2, head_size: 8, offsets: [0, 16, 32], scale: 0.3}
  - name: cuda_hopper_on_one_projection
    inputs: ["T[2,130,384]", "T[2,130,384]", "T[2,130,384]", "bool[2,1,1,130]"]
    attributes: {heads: 2, head_size: 64, offsets: [0, 128, 256], scale: 0.125}
    dtypes: *halves

fused_conv:
  - name: cuda_hopper_windows
    inputs: ["T[3,13,11,72]", "const T[136,72,3,3]", "f32[136]:0.02..0.06", "f32[136]", "T[3,13,11,136]"]
    attributes: {<<: &same {strides: [1, 1], dilations: [1, 1], pads_before: [1, 1], pads_after: [1, 1], channels_last: true}, activation: relu}
    dtypes: *halves
  - name: cuda_hopper_uneven_windows
    inputs: ["T[2,17,20,16]", "T[8,16,3,2]", "none", "T[8]", "none"]
    attributes: {strides: [2, 3], dilations: [1, 2], pads_before: [2, -1], pads_after: [0, 3], channels_last: true, activation: silu}
    dtypes: *halves
  - name: cuda_hopper_strided_pointwise
    inputs: ["T[2,14,14,64]", "const T[32,64,1,1]", "none", "none", "none"]
    attributes: {<<: *same, strides: [2, 2], pads_before: [0, 0], pads_after: [0, 0], activation: hardswish}
    dtypes: *halves
  - name: cuda_hopper_shallow_steps
    inputs: ["T[2,9,9,32]", "const T[72,32,3,2]", "f32[72]:0.05..0.1", "none", "none"]
    attributes: *same
    dtypes: *halves
  - name: cuda_hopper_one_axis
    inputs: ["T[2,100,24]", "const T[16,24,5]", "none", "T[16]", "none"]
    attributes: {strides: [1], dilations: [2], pads_before: [4], pads_after: [4], channels_last: true, activation: gelu}
    dtypes: *halves
  - name: cuda_hopper_three_channels
    inputs: ["T[2,30,26,3]", "const T[16,3,7,7]", "f32[16]:0.05..0.1", "f32[16]", "none"]
    attributes: {<<: *same, strides: [2, 2], pads_before: [3, 3], pads_after: [3, 3], activation: clamp, beta: 6.0}
    dtypes: *halves
  - name: cuda_hopper_patches
    inputs: ["T[2,28,42,3]", "T[24,3,14,14]", "none", "T[24]", "none"]
    attributes: {<<: *same, strides: [14, 14], pads_before: [0, 0], pads_after: [0, 0]}
    dtypes: *halves
  - name: cuda_depthwise_tiles
    inputs: ["T[2,9,19,6]", "const T[6,1,7,7]", "f32[6]", "f32[6]", "T[2,9,19,6]"]
    attributes: {<<: *same, groups: 6, pads_before: [3, 3], pads_after: [3, 3], activation: leaky_relu, alpha: 0.1}
    dtypes: *halves
  - name: cuda_strided_depthwise_tiles
    inputs: ["T[2,9,19,4]", "T[4,1,3,3]", "none", "T[4]", "none"]
    attributes: {<<: *same, groups: 4, strides: [2, 2], activation: hardsigmoid}
    dtypes: *halves
  - name: cuda_epilogue_pass
    inputs: ["T[2,9,9,16]", "const T[16,8,3,3]", "f32[16]:0.05..0.1", "f32[16]", "T[2,9,9,16]"]
    attributes: {<<: *same, groups: 2, activation: gelu_tanh}
    dtypes: *halves
