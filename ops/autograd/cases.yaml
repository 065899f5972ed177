custom_backward:
  - {name: first, inputs: ["T[2]=1,0", "T[3]"], expect: ["[2]=1,0"], gradient: false}
