# Rows and columns with tails, runs of axes that take several stages, and runs that are cut for the threads.

sum: &paths
  - {name: vector_rows, inputs: ["T[3,301]"], attributes: {axes: [1]}, dtypes: &single [f32], gradient: false}
  - {name: vector_columns, inputs: ["T[2,37,275]"], attributes: {axes: [1]}, dtypes: *single, gradient: false}
  - {name: vector_stages, inputs: ["T[5,3,1,7,2,9]"], attributes: {axes: [0, 3, 5]}, dtypes: *single, gradient: false}
  - {name: cut_row, inputs: ["T[20001]:0..1"], attributes: {axes: [0]}, dtypes: *single, gradient: false}
  - {name: cut_columns, inputs: ["T[2,901,19]:-1..2"], attributes: {axes: [1]}, dtypes: *single, gradient: false}
  - {name: vector_edges, inputs: ["T[3,3]=1,nan,2,-inf,-inf,-inf,inf,1,-inf"], attributes: {axes: [1]}, dtypes: *single, gradient: false}
mean: *paths
max: *paths
min: *paths
