literal:
  - {name: matrix, inputs: [], attributes: {values: [1, 0, 1, 1], dims: [2, 2], dtype: T}, expect: ["[2,2]=1,0,1,1"]}
  - {name: wrong_count, inputs: [], attributes: {values: [1], dims: [2], dtype: T}, error: cannot fill}
iota:
  - {name: four, inputs: [], attributes: {count: 4}, expect: ["[4]=0,1,2,3"]}
  - {name: negative, inputs: [], attributes: {count: -1}, error: not a size}
