fused_recurrent:
  - name: known
    inputs: ["T[3,1,1]=1,-9,2", "T[1,1,1]=2", "T[1,1]=3", "T[1]=1"]
    attributes: {cell: relu}
    expect: ["[3,1,1]=8,16,51", "[1,1,1]=51"]
  - name: known_reverse
    inputs: ["T[3,1,1]=1,-99,2", "T[1,1,1]=2", "T[1,1]=3", "none"]
    attributes: {cell: relu, reverse: true}
    expect: ["[3,1,1]=1,0,8", "[1,1,1]=1"]
  - {name: tanh, inputs: ["T[4,2,5]", "T[1,2,5]", "T[5,5]:-0.3..0.3", "T[5]"], attributes: {cell: tanh}}
  - {name: gru, inputs: ["T[5,3,111]", "T[1,3,37]", "const T[111,37]:-0.1..0.1", "const T[111]"], attributes: {cell: gru, reverse: true}}
  - {name: lstm, inputs: ["T[5,2,76]", "T[2,2,19]", "const T[76,19]:-0.1..0.1", "none"], attributes: {cell: lstm}}
  - {name: shared_by_units, inputs: ["T[3,1,1200]", "T[2,1,300]", "const T[1200,300]:-0.03..0.03", "const T[1200]"], attributes: {cell: lstm}}
  - {name: shared_by_sequences, inputs: ["T[3,29,192]", "T[1,29,64]", "const T[192,64]:-0.1..0.1", "none"], attributes: {cell: gru}}
  - {name: no_steps, inputs: ["T[0,1,8]", "T[2,1,2]=1,2,3,4", "T[8,2]", "none"], attributes: {cell: lstm}, expect: ["[0,1,2]=", "[2,1,2]=1,2,3,4"]}
  - {name: wrong_weight, inputs: ["T[2,1,8]", "T[2,1,2]", "T[6,2]", "none"], attributes: {cell: lstm}, error: "[8,2]"}
