softmax:
  - {name: no_overflow, inputs: ["T[3]=1000,1000,-inf"], expect: ["[3]=0.5,0.5,0"], gradient: false}
  - {name: all_hidden, inputs: ["T[2]=-inf,-inf"], expect: ["[2]=nan,nan"], gradient: false}
  - {name: rows, inputs: ["T[3,37]"]}
  - {name: middle_axis, inputs: ["T[2,5,3]"], attributes: {axis: 1}}
  - {name: no_such_axis, inputs: ["T[2]"], attributes: {axis: 1}, error: out of range}
log_softmax:
  - {name: no_underflow, inputs: ["T[3]=1000,0,-inf"], expect: ["[3]=0,-1000,-inf"], gradient: false}
  - {name: rows, inputs: ["T[3,37]"]}
  - {name: first_axis, inputs: ["T[4,5]"], attributes: {axis: 0}}
layer_norm:
  - {name: known, inputs: ["T[2]=1,7", "T[2]=5,10", "T[2]=1,1"], attributes: {epsilon: 16}, expect: ["[2]=-2,7"]}
  - {name: two_axes, inputs: ["T[2,3,5]", "T[3,5]", "T[3,5]"], attributes: {axis: 1}}
  - {name: bias_alone, inputs: ["T[3,19]", "none", "T[19]"]}
  - {name: wrong_weight, inputs: ["T[2,3]", "T[2]", "none"], error: layer_norm}
rms_norm:
  - {name: known, inputs: ["T[2]=3,-3", "T[2]=5,10"], attributes: {epsilon: 16}, expect: ["[2]=3,-6"]}
  - {name: two_axes, inputs: ["T[2,3,5]", "none"], attributes: {axis: -2}}
group_norm:
  - name: known
    inputs: ["T[1,4]=1,7,8,2", "T[4]=5,10,5,10", "none"]
    attributes: {groups: 2, epsilon: 16}
    expect: ["[1,4]=-3,6,3,-6"]
  - {name: images, inputs: ["T[2,6,3,4]", "T[6]", "T[6]"], attributes: {groups: 3}}
  - {name: last, inputs: ["T[2,3,4,6]", "T[6]", "T[6]"], attributes: {groups: 2, channels_last: true}}
  - {name: indivisible, inputs: ["T[1,5,2]", "none", "none"], attributes: {groups: 2}, error: cannot split}
batch_norm:
  - name: known
    inputs: ["T[1,2]=5,7", "T[2]=1,1", "T[2]=3,8", "T[2]=2,3", "T[2]=1,0"]
    attributes: {epsilon: 1}
    expect: ["[1,2]=5,6"]
  - {name: images, inputs: ["T[2,3,4,5]", "T[3]", "T[3]:0.5..2", "T[3]", "T[3]"]}
  - {name: last, inputs: ["T[2,4,3]", "T[3]", "T[3]:0.5..2", "none", "none"], attributes: {axis: -1}}
