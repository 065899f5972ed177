conv:
  - name: known
    inputs: ["T[1,1,4]=1,2,3,4", "T[1,1,2]=1,10", "T[1]=100"]
    attributes: {pads_before: [1], strides: [2]}
    expect: ["[1,1,2]=110,132"]
  - {name: padded, inputs: ["T[2,3,6,5]", "const T[4,3,3,3]", "const T[4]"], attributes: {pads_before: [1], pads_after: [1]}}
  - name: uneven
    inputs: ["T[2,4,7,8]", "T[6,2,2,3]", "T[6]"]
    attributes: {strides: [2, 3], pads_before: [0, 2], pads_after: [1, 0], dilations: [2, 1], groups: 2}
  - {name: unreached_end, inputs: ["T[1,2,6,6]", "T[3,2,1,1]", "none"], attributes: {strides: [2]}}
  - {name: depthwise_last, inputs: ["T[2,5,6,4]", "T[8,1,3,3]", "T[8]"], attributes: {groups: 4, channels_last: true}}
  - {name: volume, inputs: ["T[1,2,4,5,4]", "T[3,2,2,3,2]", "none"], attributes: {pads_after: [1, 0, 1]}}
  - {name: cut, inputs: ["T[1,2,8]", "T[2,2,3]", "none"], attributes: {pads_before: [-1], pads_after: [-2]}}
  - {name: channels, inputs: ["T[1,4,5]", "T[2,3,1]", "none"], error: takes 3 input channels}
  - {name: too_small, inputs: ["T[1,1,2]", "T[1,1,3]", "none"], error: padded to only 2}
  - {name: no_stride, inputs: ["T[1,1,4]", "T[1,1,3]", "none"], attributes: {strides: [0]}, error: at least 1}
conv_transpose:
  - name: known
    inputs: ["T[1,1,2]=1,2", "T[1,1,3]=1,10,20", "T[1]=3"]
    attributes: {strides: [2], pads_before: [1], pads_after: [-1]}
    expect: ["[1,1,5]=13,25,23,43,3"]
  - name: uneven
    inputs: ["T[2,4,3,4]", "T[4,3,2,3]", "T[6]"]
    attributes: {strides: [2, 3], pads_before: [0, 2], pads_after: [1, 0], dilations: [2, 1], groups: 2}
  - {name: volume_last, inputs: ["T[1,2,3,2,2]", "T[2,3,2,2,2]", "none"], attributes: {strides: [2], channels_last: true}}
  - {name: all_cut, inputs: ["T[1,1,2]", "T[1,1,1]", "none"], attributes: {pads_before: [3]}, error: output sizes}
conv_weight_gradient:
  - {name: known, inputs: ["T[1,1,3]=1,2,3", "T[1,1,2]=1,10"], attributes: {kernel_size: [2]}, expect: ["[1,1,2]=21,32"]}
  - name: uneven
    inputs: ["T[2,4,7,8]", "T[2,6,3,3]"]
    attributes: {kernel_size: [2, 3], strides: [2, 3], pads_before: [0, 2], pads_after: [1, 0], dilations: [2, 1], groups: 2}
  - {name: last, inputs: ["T[2,5,6,3]", "T[2,3,4,2]"], attributes: {kernel_size: [3], channels_last: true}}
  - {name: no_batch, inputs: ["T[0,1,3]", "T[0,1,2]"], attributes: {kernel_size: [2]}, expect: ["[1,1,2]=0,0"]}
