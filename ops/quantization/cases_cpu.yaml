quantize:
  - {name: runs_of_rows, inputs: ["T[5,3,41]", "T[3]:0.01..0.03", "u8[3]:100..150"], attributes: {axis: 1}, dtypes: [f32]}
  - {name: many_near_steps, inputs: ["T[300000]:-12..12", "T[]=0.1", "i8[]=3"], attributes: {dtype: i8}, dtypes: [f32]}
  - {name: nan_in_vectors, inputs: ["T[40]=nan,1,2,3,4,5,6,7,8,9,nan,1,2,3,4,5,6,7,8,9,nan,1,2,3,4,5,6,7,8,9,nan,1,2,3,4,5,6,7,8,9", "T[]=1", "u8[]=7"], dtypes: [f32], gradient: false}
  - {name: negative_scale, inputs: ["T[3,20]", "T[3]=0.5,-0.01,0", "u8[3]=9,9,9"], dtypes: [f32]}

integer_matmul:
  - {name: every_tile, inputs: ["T[53,70]:0..128", "const i8[70,147]:-128..128", "T[]=77", "none"]}
  - {name: deep_and_extreme, inputs: ["u8[33,4100]:250..256", "const i8[40,4100]:-128..-120", "none", "none"], attributes: {transpose_b: true}, dtypes: [u8]}
  - {name: chunks_and_weight_zeros, inputs: ["i8[410,256]:-128..128", "const u8[130,256]:0..256", "i8[]=-100", "const u8[130]:0..256"], attributes: {transpose_b: true}, dtypes: [i8]}
  - {name: one_row, inputs: ["u8[1,128]:0..256", "const i8[128,200]:-128..128", "u8[]=255", "i8[]=-128"], dtypes: [u8]}
  - {name: batched_activations, inputs: ["u8[2,3,20,64]:0..256", "u8[2,3,64,20]:0..256", "u8[]=120", "u8[]=128"], dtypes: [u8]}

integer_conv:
  - {name: stem, inputs: ["T[2,17,15,3]:0..128", "const i8[24,3,7,7]:-128..128", "T[]=114", "none"], attributes: {strides: [2], pads_before: [3], pads_after: [3], channels_last: true}}
  - {name: pointwise_strided, inputs: ["u8[1,9,9,64]:0..256", "const i8[80,64,1,1]:-128..128", "u8[]=3", "none"], attributes: {strides: [2], channels_last: true}, dtypes: [u8]}
  - {name: wide, inputs: ["u8[1,7,7,96]:0..256", "const i8[70,96,3,3]:-128..128", "u8[]=3", "const i8[70]:-9..9"], attributes: {pads_before: [1], pads_after: [1], channels_last: true}, dtypes: [u8]}
  - {name: depthwise, inputs: ["T[2,9,8,83]:0..128", "const u8[83,1,3,3]:0..256", "T[]=9", "const u8[83]:0..256"], attributes: {groups: 83, pads_before: [1], pads_after: [1], strides: [2, 1], channels_last: true}}
  - {name: depthwise_in_place, inputs: ["u8[1,32,11]:0..256", "i8[32,1,5]:-128..128", "none", "i8[]=127"], attributes: {groups: 32, dilations: [2]}, dtypes: [u8]}
  - {name: channel_multiplier, inputs: ["u8[1,3,6,6]:0..256", "const i8[6,1,3,3]:-128..128", "u8[]=200", "none"], attributes: {groups: 3}, dtypes: [u8]}
  - {name: volume_cut, inputs: ["u8[2,5,4,5,6]:0..256", "const i8[3,5,2,2,2]:-128..128", "u8[]=200", "none"], attributes: {pads_before: [1, -1, -2], pads_after: [-1, 2, 3]}, dtypes: [u8]}

fused_integer_matmul:
  - {name: wide_floats, inputs: ["u8[2,19,96]:0..256", "const i8[96,77]:-128..128", "u8[]=128", "none", "f32[77]:0.0001..0.001", "none", "f32[77]"], dtypes: [u8]}
  - {name: wide_codes, inputs: ["u8[38,96]:0..256", "const i8[77,96]:-128..128", "u8[]=128", "none", "f32[77]:0.0001..0.001", "i32[77]:-9000..9000", "f32[77]"], attributes: {transpose_b: true, dtype: i8, step: 0.37, zero: -7, low: -100, high: 127}, dtypes: [u8]}

fused_integer_conv:
  - {name: grouped_codes, inputs: ["u8[1,8,8,40]:0..256", "const i8[36,20,3,3]:-128..128", "u8[]=128", "const i8[36]:-3..3", "f32[36]:0.0001..0.001", "i32[36]:-900..900", "f32[36]"], attributes: {groups: 2, channels_last: true, dtype: u8, step: 0.7, zero: 99, reciprocal: true}, dtypes: [u8]}
  - {name: depthwise_codes, inputs: ["u8[1,8,8,144]:0..256", "const i8[144,1,3,3]:-128..128", "u8[]=128", "none", "f32[144]:0.001..0.003", "none", "f32[144]"], attributes: {groups: 144, pads_before: [1], channels_last: true, dtype: u8, step: 0.3, zero: 20}, dtypes: [u8]}

quantized_add:
  - {name: long, inputs: ["T[7,999]:0..128", "T[7,999]:0..128"], attributes: {scales: [0.1, 0.3], zeros: [60, 7], step: 0.2, zero: 11}}
  - {name: long_shifted, inputs: ["i8[7,999]:-128..128", "i8[7,999]:-128..128"], attributes: {scales: [0.37, 0.91], zeros: [0, 0], shift: -3.3, dtype: i8, low: -128, high: 127}, dtypes: [i8]}

dequantized_linear:
  - {name: one_row, inputs: ["T[1,576]", "const i8[70,288]:-128..128", "const T[70,18]:0.01..0.02", "none", "T[70]"], attributes: {block: 32, packed: true}}
  - {name: every_height, inputs: ["T[79,200]", "const u8[67,100]:0..256", "const T[67,3]:0.01..0.02", "const T[67,3]:6..10", "none"], attributes: {block: 96, packed: true}}
  - {name: bytes, inputs: ["T[3,5,600]", "const i8[33,600]:-128..128", "const T[33,1]:0.001..0.002", "const T[33,1]:-3..3", "T[33]"], attributes: {block: 600}}
