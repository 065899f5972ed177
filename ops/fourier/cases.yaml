fft:
  - {name: impulse, inputs: ["T[4,2]=0,0,1,0,0,0,0,0"], expect: ["[4,2]=1,0,0,-1,-1,0,0,1"]}
  - {name: inverse, inputs: ["T[4,2]=0,0,1,0,0,0,0,0"], attributes: {inverse: true}, expect: ["[4,2]=1,0,0,1,-1,0,0,-1"]}
  - {name: one, inputs: ["T[1,2]=3,4"], expect: ["[1,2]=3,4"]}
  - {name: prime_in_the_middle, inputs: ["T[2,7,3,2]"], attributes: {axis: 1}}
  - {name: long_prime, inputs: ["T[3,1009,2]"], attributes: {axis: 1, inverse: true}, gradient: false}
  - {name: no_lines, inputs: ["T[0,4,2]"], attributes: {axis: 1}}
  - {name: no_parts, inputs: ["T[4,3]"], error: parts}
