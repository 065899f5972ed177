prologue:
  - name: known
    inputs: ["T[2,1]=1,2", "T[3]=1,10,100", "T[3]=0,1,-650", "T[2,2]=3,6,5,7"]
    attributes: {activation: relu}
    dtypes: [f16, f32]
    expect: ["[2,3]=1,31,0,2,51,50"]
  - {name: alone, inputs: ["T[2,5,5,37]", "const T[37]", "const T[37]"], attributes: {activation: silu}}
  - {name: scale_for_each_entry, inputs: ["T[3,90,20]", "T[3,55]", "none", "T[3,90,32]", "T[3,90,3]"]}
  - {name: wrong_scale, inputs: ["T[2,3]", "T[3]", "none", "T[2,1]"], error: "[4]"}

prologue_conv:
  - name: known
    inputs: ["T[1,2,1]=1,-2", "T[2]=2,1", "none", "T[1,2,1]=1,10", "none", "T[1]=100", "none", "T[1,2,1]=3,4"]
    attributes: {x_activation: relu}
    expect: ["[1,2,1]=132,140"]
  - name: dense_layer
    inputs: ["T[2,9,9,64]", "const T[101]", "const T[101]", "const T[70,101,1,1]:-0.1..0.1", "const T[70]", "const T[70]", "T[2,9,9,70]", "T[2,9,9,32]", "T[2,9,9,5]"]
    attributes: {x_activation: relu, activation: hardswish}
  - {name: gated, inputs: ["T[3,7,7,300]", "T[3,300]", "none", "T[24,300,1,1]:-0.05..0.05", "none", "none", "none"]}
  - {name: many_rows, inputs: ["T[1,2000,260]", "none", "const T[260]", "const T[8,260,1]:-0.05..0.05", "none", "none", "none"]}
  - {name: several_taps, inputs: ["T[1,4,2]", "none", "none", "T[1,2,3]", "none", "none", "none"], error: one tap}
