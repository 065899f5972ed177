chain:
  - {name: one_step, inputs: ["T[3]=1,2,3", "T[]=2"], attributes: {program: mul 0 1}, expect: ["[3]=2,4,6"], dtypes: &floats [f16, bf16, f32, f64]}
  - {name: value_used_twice, inputs: ["T[3]=1,2,3"], attributes: {program: add 0 0; mul 1 1; add 2 0}, expect: ["[3]=5,18,39"], dtypes: [i32, i64, f16, f32]}
  - {name: any_dtype, inputs: ["T[5,7]", "T[7]"], attributes: {program: maximum 0 1; minimum 2 0}}
  - {name: broadcasts, inputs: ["T[2,3,1,37]", "T[3,5,1]", "const T[37]"], attributes: {program: mul 0 1; add 3 2; tanh 4}, dtypes: *floats}
  - {name: compares, inputs: ["T[4]=-2,nan,0,3", "T[]=0"], attributes: {program: greater 0 1 bool; neg 0; where 2 0 3}, expect: ["[4]=2,nan,0,3"], dtypes: *floats}
  - {name: casts, inputs: ["bool[3,11]", "T[3,11]"], attributes: {program: cast 0 f32; cast 1 f32; mul 2 3}, dtypes: [f32]}
  - {name: reads_ahead, inputs: ["T[2]"], attributes: {program: add 0 1}, error: before it}
  - {name: unknown_step, inputs: ["T[2]"], attributes: {program: softmax 0}, error: no elementwise op}

fused_conv:
  - name: every_part
    inputs: ["T[1,1,3]=1,2,3", "const T[1,1,2]=1,-2", "const T[1]=2", "const T[1]=1", "T[1,1,2]=9,0"]
    attributes: {strides: [1], dilations: [1], pads_before: [0], pads_after: [0], activation: relu}
    expect: ["[1,1,2]=4,0"]
  - name: channels_first
    inputs: ["T[2,4,7,6]", "const T[6,2,3,3]", "const T[6]", "const T[6]", "T[2,6,4,3]"]
    attributes: {strides: [2, 2], dilations: [1, 1], pads_before: [1, 1], pads_after: [1, 0], groups: 2, activation: silu}
  - name: channels_last
    inputs: ["T[2,5,6,3]", "const T[8,3,3,3]", "none", "const T[8]", "none"]
    attributes:
      {strides: [1, 1], dilations: [1, 2], pads_before: [1, 2], pads_after: [1, 2], channels_last: true, activation: clamp, alpha: 0.0, beta: 6.0}
  - name: wrong_channels
    inputs: ["T[1,3,5]", "T[2,2,1]", "none", "none", "none"]
    attributes: {strides: [1], dilations: [1], pads_before: [0], pads_after: [0]}
    error: cannot apply

fused_linear:
  - name: every_part
    inputs: ["T[1,2]=1,2", "const T[2,2]=1,2,3,-4", "const T[2]=1,2", "const T[2]=1,0", "T[1,2]=1,4"]
    attributes: {activation: leaky_relu, alpha: 0.5}
    expect: ["[1,2]=9,-4"]
  - {name: bare, inputs: ["T[5,9]", "T[9,7]", "none", "none", "none"]}
  - {name: gelu, inputs: &layer ["T[2,7,9]", "const T[19,9]", "none", "const T[19]", "T[2,7,19]"], attributes: {transposed: true, activation: gelu}}
  - {name: gelu_tanh, inputs: *layer, attributes: {transposed: true, activation: gelu_tanh}}
  - {name: sigmoid, inputs: *layer, attributes: {transposed: true, activation: sigmoid}}
  - {name: tanh, inputs: *layer, attributes: {transposed: true, activation: tanh}}
  - {name: hardsigmoid, inputs: *layer, attributes: {transposed: true, activation: hardsigmoid}}
  - {name: hardswish, inputs: *layer, attributes: {transposed: true, activation: hardswish}}
  - {name: keeps_nan, inputs: ["T[3,1]=nan,inf,-inf", "const T[1,1]=1", "none", "none", "none"], attributes: {activation: relu}, expect: ["[3,1]=nan,inf,0"]}

fused_attention:
  - name: grouped_heads
    inputs: ["T[2,5,32]", "T[2,7,16]", "T[2,7,16]", "none"]
    attributes: {heads: 4, head_size: 8, heads_per_group: 2, scale: 0.3}
  - {name: separate, inputs: ["T[2,5,16]", "T[2,9,16]", "T[2,9,16]", "T[2,1,1,9]"], attributes: {heads: 2, head_size: 8, scale: 0.3}}
  - {name: merged, inputs: ["T[1,7,36]", "T[1,7,36]", "T[1,7,36]", "none"], attributes: {heads: 3, head_size: 4, offsets: [0, 12, 24], scale: 0.5, causal: true}}
  - {name: bool_mask, inputs: ["T[2,6,8]", "T[2,6,8]", "T[2,6,8]", "bool[1,2,6,6]"], attributes: {heads: 2, head_size: 4, scale: 0.5}}
  - name: zero_masked_rows
    inputs: &rows ["T[1,3,1]=1,1,1", "T[1,2,1]=1,1", "T[1,2,1]=2,4", "T[1,1,3,2]=0,0,-inf,-inf,nan,0"]
    attributes: {heads: 1, head_size: 1, scale: 1.0}
    expect: ["[1,3,1]=3,0,nan"]
  - {name: zero_no_rows, inputs: *rows, attributes: {heads: 1, head_size: 1, scale: 1.0, zero_rows: none}, expect: ["[1,3,1]=3,nan,nan"]}
  - {name: zero_undefined_rows, inputs: *rows, attributes: {heads: 1, head_size: 1, scale: 1.0, zero_rows: undefined}, expect: ["[1,3,1]=3,0,0"]}
