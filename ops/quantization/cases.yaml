quantize:
  - {name: ties_go_to_even, inputs: ["T[6]=-0.25,0.25,0.75,1.25,1,-1", "T[]=0.5", "u8[]=3"], expect: ["[6]=3,3,5,5,5,1"]}
  - {name: saturates, inputs: ["T[5]=-inf,-70,70,1000,inf", "T[]=0.5", "none"], attributes: {dtype: i8}, expect: ["[5]=-128,-128,127,127,127"]}
  - {name: limits, inputs: ["T[3]=-9,1,9", "const T[]=1", "const i8[]=1"], attributes: {dtype: i8, low: -3, high: 4}, expect: ["[3]=-3,2,4"]}
  - {name: nan, inputs: ["T[2]=nan,2", "T[]=1", "u8[]=7"], attributes: {low: 1}, expect: ["[2]=1,9"], dtypes: [f64]}
  - {name: by_reciprocal, inputs: ["T[3,37]", "T[]=0.0625", "u8[]=100"], attributes: {reciprocal: true}}
  - {name: long, inputs: ["T[3,333]", "T[]=0.013", "i8[]=-5"], attributes: {dtype: i8}}
  - {name: channels, inputs: ["T[2,3]=1,2,3,4,6,9", "T[3]=1,2,3", "u8[3]=0,10,20"], attributes: {axis: 1}, expect: ["[2,3]=1,11,21,4,13,23"]}
  - {name: blocks, inputs: ["T[5,2]", "T[3,2]:0.01..0.1", "i8[3,2]"], attributes: {dtype: i8, block: 2}}
  - {name: packed, inputs: ["T[4]=1,2,-9,9", "T[]=1", "none"], attributes: {dtype: i8, packed: true}, expect: ["[2]=33,120"]}
  - {name: packed_blocks, inputs: ["T[3,16]", "T[3,2]:0.1..0.4", "u8[3,2]:6..10"], attributes: {axis: 1, block: 8, packed: true}}
  - {name: wide, inputs: ["T[3]=1,-inf,inf", "T[]=0.25", "none"], attributes: {dtype: i32}, expect: ["[3]=4,-2147483648,2147483647"]}
  - {name: odd_pairs, inputs: ["T[3]", "T[]=1", "none"], attributes: {packed: true}, error: packs pairs}
  - {name: limits_do_not_fit, inputs: ["T[3]", "T[]=1", "none"], attributes: {high: 256}, error: its codes lie in 0 to 255}

dequantize:
  - {name: tensor, inputs: ["u8[3]=0,3,255", "T[]=0.5", "u8[]=3"], expect: ["[3]=-1.5,0,126"]}
  - {name: long, inputs: ["i8[3,333]:-128..128", "T[]=0.013", "i8[]=-5"]}
  - {name: channels, inputs: ["i8[2,2]=1,2,3,4", "T[2]=1,-2", "none"], expect: ["[2,2]=1,2,-6,-8"]}
  - {name: sums, inputs: ["i32[2,3]:-9000..9000", "T[3]:0.01..0.1", "none"], attributes: {axis: -1}}
  - {name: blocks, inputs: ["const u8[2,5,3]:0..256", "T[2,3,3]", "u8[2,3,3]:0..256"], attributes: {axis: 1, block: 2}}
  - {name: packed, inputs: ["i8[2]=33,120", "T[]=2", "none"], attributes: {packed: true}, expect: ["[4]=2,4,-16,14"]}
  - {name: fractional_zero_points, inputs: ["u8[3,8]:0..256", "T[3,2]", "T[3,2]:6..10"], attributes: {axis: 1, block: 8, packed: true}}
  - {name: float_codes, inputs: ["T[3]", "T[]=1", "none"], error: takes codes of}

integer_matmul:
  - {name: zero_points, inputs: ["T[1,2]=5,7", "i8[2,2]=1,2,3,4", "T[]=4", "i8[2]=0,1"], expect: ["[1,2]=10,10"]}
  - {name: pairs_beyond_16_bits, inputs: ["u8[1,4]=255,255,255,255", "const i8[4,2]=127,-128,127,-128,127,-128,127,-128", "none", "none"], expect: ["[1,2]=129540,-130560"], dtypes: [u8]}
  - {name: batches, inputs: ["T[2,1,3,9]:0..128", "u8[3,5,9]:0..256", "T[]=9", "u8[]=131"], attributes: {transpose_b: true}}
  - {name: zero_for_each_row, inputs: ["T[2,2]", "i8[2,2]", "T[2]", "none"], error: rank}

integer_conv:
  - {name: padding_is_zero, inputs: ["T[1,1,2]=5,7", "i8[1,1,2]=1,2", "T[]=4", "none"], attributes: {pads_before: [1]}, expect: ["[1,1,2]=2,7"]}
  - {name: groups, inputs: ["T[2,4,5,6]:0..128", "const u8[6,2,3,2]:0..256", "T[]=9", "u8[6]:0..256"], attributes: {groups: 2, strides: [2, 1], dilations: [1, 2], pads_before: [1], pads_after: [0, 2]}}
  - {name: channels_last, inputs: ["T[1,5,5,3]:0..128", "i8[4,3,3,3]:-128..128", "none", "i8[]=2"], attributes: {channels_last: true}}

fused_integer_matmul:
  - {name: to_floats, inputs: ["T[1,2]=5,7", "i8[2,1]=1,3", "T[]=4", "none", "f32[1]=0.5", "i32[1]=2", "f32[1]=1"], expect: ["[1,1]=7"]}
  - {name: to_codes, inputs: ["T[1,2]=5,7", "i8[2,2]=1,-9,3,0", "T[]=4", "none", "f32[2]=0.5,1", "none", "none"], attributes: {dtype: u8, step: 2, zero: 9, low: 9}, expect: ["[1,2]=11,9"]}

fused_integer_conv:
  - {name: to_codes, inputs: ["T[1,1,2]=5,7", "i8[1,1,2]=1,2", "T[]=4", "none", "f32[1]=2", "none", "f32[1]=-5"], attributes: {pads_before: [1], dtype: i8, low: -128, high: 127}, expect: ["[1,1,2]=-1,9"]}

quantized_add:
  - {name: ties, inputs: ["T[3]=2,4,90", "T[3]=3,3,90"], attributes: {scales: [0.5, 1], zeros: [1, 3], zero: 1, high: 100}, expect: ["[3]=1,3,100"]}
  - {name: shifted, inputs: ["T[2]=1,3", "T[2]=0,0"], attributes: {scales: [0.5, 1], zeros: [0, 0], shift: 1}, expect: ["[2]=2,2"]}

dequantized_linear:
  - {name: packed, inputs: ["T[1,4]=1,2,3,4", "const i8[1,2]=33,120", "const T[1,2]=1,0.5", "none", "T[1]=1"], attributes: {block: 2, packed: true}, expect: ["[1,1]=8"]}
  - {name: zero_points, inputs: ["T[2,3,7]", "u8[5,7]:0..256", "T[5,2]:0.01..0.02", "T[5,2]:100..150", "none"], attributes: {block: 4}}
