attention:
  - name: causal_mean
    inputs: ["T[1,1,2,1]=0,0", "T[1,1,3,1]=1,2,3", "T[1,1,3,1]=2,4,9", "none"]
    attributes: {causal: true}
    expect: ["[1,1,2,1]=2,3"]
  - name: hidden_row
    inputs: ["T[1,1,2,1]=1,1", "T[1,1,2,1]=1,2", "T[1,1,2,1]=2,4", "bool[1,1,2,2]=0,0,0,1"]
    expect: ["[1,1,2,1]=0,4"]
  - {name: unmasked, inputs: ["T[2,3,5,8]", "T[2,3,7,8]", "T[2,3,7,4]", "none"]}
  - {name: grouped, inputs: ["T[2,4,3,4]", "T[2,2,5,4]", "T[2,2,5,4]", "T[2,1,1,5]"], attributes: {scale: 0.3, causal: true}}
  - {name: no_keys, inputs: ["T[1,1,1,2]", "T[1,1,0,2]", "T[1,1,0,2]", "none"], expect: ["[1,1,1,2]=0,0"]}
  - {name: heads, inputs: ["T[1,3,1,2]", "T[1,2,1,2]", "T[1,2,1,2]", "none"], error: cannot share}
  - {name: mask_size, inputs: ["T[1,1,2,2]", "T[1,1,3,2]", "T[1,1,3,2]", "T[1,1,2,2]"], error: cannot broadcast}
