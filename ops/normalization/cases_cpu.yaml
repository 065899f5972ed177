# Rows that span several blocks of vectors, and those whose sums need care.

softmax: &rows
  - {name: vector_rows, inputs: ["T[3,601]:-30..30"], dtypes: &single [f32], gradient: false}
  - {name: vector_edges, inputs: ["T[4,3]=-inf,-inf,-inf,-inf,0,1,inf,0,1,0,nan,1"], dtypes: *single, gradient: false}
log_softmax: *rows
layer_norm:
  - {name: vector_rows, inputs: ["T[3,601]", "T[601]", "T[601]"], dtypes: *single, gradient: false}
  - {name: squares_overflow, inputs: ["T[2,3]=1e30,-2e30,4e30,1,inf,0", "none", "none"], dtypes: *single, gradient: false}
group_norm:
  - {name: vector_planes, inputs: ["T[2,6,37]", "T[6]", "T[6]"], attributes: {groups: 2}, dtypes: *single, gradient: false}
  - {name: infinite_weights, inputs: ["T[2,4,37]", "T[4]=inf,1,-2,-inf", "T[4]"], attributes: {groups: 2}, dtypes: *single, gradient: false}
