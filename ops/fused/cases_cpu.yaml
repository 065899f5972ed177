# The paths of the CPU's kernels, and their tails. Vectors have 4, 8 or 16 lanes, and a tile has up to 6 rows of two or four.

chain:
  - {name: many_tiles, inputs: ["T[3,2500]", "T[3,1]", "T[2500]"], attributes: {program: sub 0 1; mul 3 2; abs 4}, dtypes: &narrow [f16, bf16, f32]}
  - {name: repeated_rows, inputs: ["T[5,101,24]", "T[5,1,24]", "const T[24]"], attributes: {program: mul 0 1; add 3 2}, dtypes: *narrow}
  - {name: reused_buffers, inputs: ["T[1100]"], attributes: {program: neg 0; add 1 0; mul 0 0; sub 3 1; add 2 4; mul 5 1}, dtypes: [i8, i32, f32, f64]}
  - {name: narrow_integers_wrap, inputs: ["T[2]=100,-100"], attributes: {program: add 0 0; abs 1}, expect: ["[2]=56,56"], dtypes: [i8]}

fused_linear:
  - {name: whole_tiles, inputs: ["T[12,16]", "const T[16,64]", "const T[64]", "const T[64]", "T[12,64]"], attributes: {activation: relu}, dtypes: *narrow}
  - {name: half_panel, inputs: ["T[13,5]", "const T[24,5]", "none", "const T[24]", "none"], attributes: {transposed: true, activation: silu}, dtypes: &single [f32]}
  - {name: ragged, inputs: ["T[7,3]", "T[3,37]", "T[37]", "T[37]", "T[7,37]"], attributes: {activation: clamp, alpha: -1.0, beta: 1.0}, dtypes: *single}
  - {name: streamed, inputs: ["T[7,90]:-0.3..0.3", "T[75,90]", "const T[75]", "const T[75]", "T[7,75]"], attributes: {transposed: true, activation: clamp, alpha: -2.0, beta: 2.0}, dtypes: *narrow}
  - {name: one_row, inputs: ["T[1,40]", "const T[70,40]", "none", "none", "none"], attributes: {transposed: true}, dtypes: *single}
  - {name: long_sums, inputs: ["T[9,1300]:0..0.1", "const T[100,1300]:0..0.1", "none", "none", "none"], attributes: {transposed: true}, dtypes: *single}
  - {name: low_wide_tiles, inputs: ["T[2,300]:0..0.1", "const T[300,215]:0..0.1", "none", "const T[215]", "T[2,215]"], dtypes: *single}
  - {name: blocks_of_rows_and_terms, inputs: ["T[270,260]:0..0.1", "const T[260,113]:0..0.1", "const T[113]", "none", "T[270,113]"], attributes: {activation: tanh}, dtypes: *single}
  - {name: bfloat16_tiles, inputs: ["T[300,77]", "const T[83,77]", "const T[83]", "const T[83]", "T[300,83]"], attributes: {transposed: true, activation: gelu}, dtypes: [bf16]}
  - {name: bfloat16_inputs_first, inputs: ["T[33,64]", "T[64,130]", "none", "none", "none"], dtypes: [bf16]}
  - {name: many_rows, inputs: ["T[700,20]", "const T[20,18]", "none", "none", "T[700,18]"], attributes: {activation: gelu}, dtypes: *single}

fused_conv:
  - name: pointwise
    inputs: ["T[2,5,5,12]", "const T[20,12,1,1]", "const T[20]", "const T[20]", "T[2,5,5,20]"]
    attributes: {<<: &dense {strides: [1, 1], dilations: [1, 1], pads_before: [0, 0], pads_after: [0, 0], channels_last: true}, activation: hardswish}
    dtypes: *narrow
  - {name: pointwise_strided, inputs: ["T[2,7,6,5]", "const T[16,5,1,1]", "none", "none", "none"], attributes: {<<: *dense, strides: [2, 2]}, dtypes: *single}
  - {name: cropped, inputs: ["T[1,8,9,4]", "T[5,4,2,3]", "none", "none", "none"], attributes: {<<: *dense, pads_before: [-1, 2], pads_after: [3, -2]}, dtypes: *single}
  - {name: grouped, inputs: ["T[2,6,6,12]", "const T[27,4,3,3]", "const T[27]", "none", "T[2,4,4,27]"], attributes: {<<: *dense, groups: 3}, dtypes: *single}
  - name: three_axes
    inputs: ["T[2,4,5,6,3]", "const T[9,3,2,3,2]", "none", "const T[9]", "none"]
    attributes: {strides: [2, 1, 2], dilations: [1, 2, 1], pads_before: [1, 1, 0], pads_after: [0, 2, 1], channels_last: true}
    dtypes: *single
  - name: depthwise_3
    inputs: ["T[2,5,23,19]", "const T[19,1,3,3]", "const T[19]", "const T[19]", "T[2,5,23,19]"]
    attributes: &depthwise {<<: *dense, groups: 19, pads_before: [1, 1], pads_after: [1, 1], activation: silu}
    dtypes: *narrow
  - {name: depthwise_3_strided, inputs: ["T[1,6,45,19]", "const T[19,1,3,3]", "none", "none", "none"], attributes: {<<: *depthwise, strides: [2, 2]}, dtypes: *single}
  - {name: depthwise_5, inputs: ["T[1,6,25,19]", "const T[19,1,5,5]", "none", "none", "none"], attributes: *depthwise, dtypes: *single}
  - {name: depthwise_5_strided, inputs: ["T[1,6,47,19]", "const T[19,1,5,5]", "none", "none", "none"], attributes: {<<: *depthwise, strides: [1, 2]}, dtypes: *single}
  - {name: depthwise_7, inputs: ["T[1,7,27,19]", "T[19,1,7,7]", "none", "none", "none"], attributes: *depthwise, dtypes: *single}
  - {name: depthwise_any, inputs: ["T[1,9,30,19]", "const T[19,1,2,4]", "none", "none", "none"], attributes: {<<: *depthwise, strides: [1, 3], dilations: [3, 2]}, dtypes: *single}
  - {name: groups_of_2, inputs: ["T[1,5,23,22]", "const T[22,2,3,3]", "const T[22]", "none", "none"], attributes: {<<: *depthwise, groups: 11}, dtypes: *single}
  - {name: groups_of_4, inputs: ["T[1,6,9,20]", "T[20,4,2,4]", "none", "none", "none"], attributes: {<<: *depthwise, groups: 5}, dtypes: *single}
  - {name: groups_of_8, inputs: ["T[2,6,45,24]", "const T[24,8,3,3]", "none", "none", "none"], attributes: {<<: *depthwise, groups: 3, strides: [2, 2]}, dtypes: *single}
  - {name: few_channels, inputs: ["T[2,5,9,3]", "const T[3,1,3,3]", "const T[3]", "const T[3]", "T[2,5,9,3]"], attributes: {<<: *depthwise, groups: 3}, dtypes: *single}
  - {name: few_narrow_groups, inputs: ["T[1,5,9,6]", "const T[6,2,3,3]", "none", "none", "none"], attributes: {<<: *depthwise, groups: 3}, dtypes: *single}
  - {name: channel_multiplier, inputs: ["T[1,5,9,7]", "const T[21,1,3,3]", "none", "const T[21]", "none"], attributes: {<<: *depthwise, groups: 7}, dtypes: *single}
  - {name: groups_on_many_pixels, inputs: ["T[1,60,60,40]", "const T[34,20,1,1]", "none", "none", "none"], attributes: {<<: *dense, groups: 2}, dtypes: *single}
  - name: bfloat16_tiles
    inputs: ["T[2,9,20,17]", "const T[70,17,3,2]", "const T[70]", "const T[70]", "T[2,4,19,70]"]
    attributes: {<<: *dense, strides: [2, 1], dilations: [1, 2], pads_before: [1, -1], pads_after: [0, 2], activation: relu}
    dtypes: [bf16]
  - {name: long_runs, inputs: ["T[1,4,5,90]:0..0.1", "const T[17,90,3,3]:0..0.1", "none", "none", "none"], attributes: *dense, dtypes: *single}
  - {name: many_short_runs, inputs: ["T[1,9,9,40]:0..0.1", "const T[17,40,3,3]:0..0.1", "none", "none", "none"], attributes: {<<: *dense, dilations: [2, 2]}, dtypes: *single}
  - name: depthwise_three_axes
    inputs: ["T[2,3,4,9,16]", "const T[16,1,3,2,3]", "none", "none", "none"]
    attributes: {strides: [1, 1, 1], dilations: [1, 1, 1], pads_before: [1, 3, 1], pads_after: [1, 0, 1], groups: 16, channels_last: true}
    dtypes: *single
  - name: winograd
    inputs: ["T[2,9,9,35]", "const T[81,35,3,3]:-0.1..0.1", "const T[81]", "const T[81]", "T[2,9,9,81]"]
    attributes: &winograd {<<: *dense, pads_before: [1, 1], pads_after: [1, 1], winograd: true, activation: tanh}
    dtypes: *single
  - {name: winograd_unpadded, inputs: ["T[1,16,20,32]", "T[32,32,3,3]:-0.1..0.1", "none", "none", "none"], attributes: {<<: *dense, winograd: true}, dtypes: *single}

fused_attention:
  - {name: several_strips, inputs: ["T[1,53,40]", "T[1,37,40]", "T[1,37,40]", "T[1,1,53,1]"], attributes: {heads: 2, head_size: 20, scale: 0.2}, dtypes: *narrow}
  - {name: causal_strips, inputs: ["T[1,60,8]", "T[1,50,8]", "T[1,50,8]", "bool[1,1,60,50]"], attributes: {heads: 1, head_size: 8, scale: 0.3, causal: true}, dtypes: *single}
