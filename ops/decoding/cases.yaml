overwrite:
  - {name: slices, inputs: ["T[2,5,3]", "i64[3]=4,0,2", "T[2,3,3]"], attributes: {axis: 1}}
  - {name: last_stands, inputs: ["T[2]=0,0", "i64[2]=1,1", "T[2]=0,1"], expect: ["[2]=0,1"]}
  - {name: elements, inputs: ["T[2,3]=0,0,0,1,1,1", "i64[2,1]=2,0", "T[2,1]=1,0"], attributes: {axis: 1, elements: true}, expect: ["[2,3]=0,0,1,0,1,1"]}
  - {name: elements_of_a_middle_axis, inputs: ["T[2,5,3]", "i64[2,1,3]:0..5", "T[2,1,3]"], attributes: {axis: 1, elements: true}}
  - {name: spare_room, inputs: ["T[40,8,300]", "i64[3]=4,5,6", "T[40,3,300]"], attributes: {axis: 1, spare: true}, dtypes: [f32]}
  - {name: too_large, inputs: ["T[2]", "i64[1]=2", "T[1]"], error: out of range}
cached_attention:
  - name: ignores_the_spare_room
    inputs: ["T[1,1,1,1]=0", "T[1,1,3,1]=1,2,nan", "T[1,1,3,1]=2,4,nan", "none", "i64[]=2"]
    attributes: {scale: 1.0}
    expect: ["[1,1,1,1]=3"]
  - name: hidden_row
    inputs: &hidden ["T[1,1,2,1]=1,1", "T[1,1,2,1]=1,2", "T[1,1,2,1]=2,4", "bool[1,1,2,2]=0,0,1,0", "none"]
    attributes: {scale: 1.0}
    expect: ["[1,1,2,1]=0,2"]
  - {name: hidden_row_is_nan, inputs: *hidden, attributes: {scale: 1.0, zero_rows: none}, expect: ["[1,1,2,1]=nan,2"]}
  - name: undefined_row
    inputs: ["T[1,1,2,1]=nan,0", "T[1,1,2,1]=1,2", "T[1,1,2,1]=2,4", "none", "none"]
    attributes: {scale: 1.0, zero_rows: undefined}
    expect: ["[1,1,2,1]=0,3"]
  - {name: grouped, inputs: ["T[2,6,1,64]", "T[2,2,512,64]", "T[2,2,512,64]", "bool[2,1,1,512]", "i64[]=300"], attributes: {scale: 0.125}}
  - {name: by_position, inputs: ["T[2,4,2,32]", "T[2,100,2,32]", "T[2,100,2,16]", "none", "i64[]=70"], attributes: {scale: 0.2, by_position: true}}
  - {name: odd_sizes, inputs: ["T[1,3,5,21]", "T[1,1,150,21]", "T[1,1,150,83]", "T[1,3,5,150]", "none"], attributes: {scale: 0.2}}
  - {name: mask_of_rows, inputs: ["T[1,2,3,8]", "T[1,2,9,8]", "T[1,2,9,8]", "T[1,1,3,1]", "i64[]=7"], attributes: {scale: 0.3}}
  - {name: no_keys, inputs: ["T[1,1,1,2]", "T[1,1,4,2]", "T[1,1,4,2]", "none", "i64[]=0"], attributes: {scale: 1.0}, expect: ["[1,1,1,2]=0,0"]}
rotary:
  - {name: quarter_turn, inputs: ["T[4]=1,2,3,4", "T[4]=0,0,0,0", "T[4]=1,1,1,1"], expect: ["[4]=-3,-4,1,2"]}
  - {name: heads, inputs: ["T[2,3,5,70]", "T[2,1,5,70]", "T[2,1,5,70]"]}
  - {name: odd, inputs: ["T[3]", "T[3]", "T[3]"], error: two halves}
scaled_rms_norm:
  - {name: unit, inputs: ["T[1,2]=2,-2", "T[2]=3,5"], attributes: {epsilon: 0.0}, expect: ["[1,2]=3,-5"]}
  - {name: rows, inputs: ["T[2,3,150]", "const T[150]"], attributes: {epsilon: 0.001}}
gated_linear:
  - {name: relu, inputs: ["T[1,2]=1,2", "T[2,2]=1,1,-1,0", "T[2,2]=2,1,1,1", "none"], attributes: {transposed: true, activation: relu}, expect: ["[1,2]=12,0"]}
  - {name: one_row, inputs: ["T[1,1,96]:-0.3..0.3", "const T[330,96]", "const T[330,96]", "none"], attributes: {transposed: true, activation: silu}}
  - {name: computed_weights, inputs: ["T[5,70]:-0.3..0.3", "T[83,70]", "T[83,70]", "none"], attributes: {transposed: true, activation: relu}}
  - {name: turned_once, inputs: ["T[2,100]:-0.3..0.3", "const T[100,30]", "const T[100,30]", "none"], attributes: {activation: tanh}}
  - {name: untransposed, inputs: ["T[7,37]:-0.3..0.3", "const T[37,45]", "const T[37,45]", "none"], attributes: {activation: gelu_tanh}}
  - {name: normed, inputs: ["T[1,1,96]", "const T[33,96]", "const T[33,96]", "T[96]:-0.3..0.3"], attributes: {transposed: true, activation: silu, epsilon: 0.5}}
three_linears:
  - name: by_hand
    inputs: ["T[1,2]=1,2", "T[1,2]=1,1", "T[2,2]=2,1,0,-1", "T[1,2]=3,0", "none", "T[2]=10,20", "T[1]=-1", "none"]
    expect: ["[1,1]=3", "[1,2]=14,18", "[1,1]=2"]
  - {name: one_row, inputs: ["T[1,1,1104]:-0.1..0.1", "const T[70,1104]", "const T[9,1104]", "const T[18,1104]", "none", "none", "none", "none"]}
  - {name: rows, inputs: ["T[5,64]:-0.3..0.3", "T[130,64]", "T[33,64]", "T[33,64]", "T[130]", "none", "T[33]", "none"]}
  - {name: other_depth, inputs: ["T[1,2]", "T[1,2]", "T[1,3]", "T[1,2]", "none", "none", "none", "none"], error: cannot multiply}
  - name: normed_by_hand
    inputs: ["T[1,2]=2,-2", "T[1,2]=1,1", "T[1,2]=2,1", "T[1,2]=3,0", "none", "T[1]=10", "none", "T[2]=3,5"]
    expect: ["[1,1]=-2", "[1,1]=11", "[1,1]=9"]
  - name: normed_rows
    inputs: ["T[3,1104]", "T[21,1104]", "T[9,1104]", "T[9,1104]", "T[21]", "none", "none", "T[1104]:-0.1..0.1"]
    attributes: {epsilon: 0.25}
