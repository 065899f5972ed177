# Lines that fill the lanes along either axis, and few long lines, which are cut into segments.

logcumsumexp:
  - {name: lanes_along_rows, inputs: ["T[19,150]"], dtypes: &single [f32], gradient: false}
  - {name: lanes_along_columns, inputs: ["T[2,70,21]:-50..50"], attributes: {axis: 1, reverse: true, exclusive: true}, dtypes: *single, gradient: false}
  - {name: lanes_along_rows_backward, inputs: ["T[32,131]"], attributes: {reverse: true, exclusive: true}, dtypes: *single, gradient: false}
  - {name: wide_columns, inputs: ["T[2,6,1100]"], attributes: {axis: 1}, dtypes: *single, gradient: false}
  - {name: segments_of_a_row_backward, inputs: ["T[4097]"], attributes: {reverse: true}, dtypes: *single, gradient: false}
  - {name: segments, inputs: ["T[5003]:-30..30"], attributes: {exclusive: true}, dtypes: *single, gradient: false}
  - {name: segments_backward, inputs: ["T[4100,3]"], attributes: {axis: 0, reverse: true}, dtypes: *single, gradient: false}
  - {name: lanes_at_infinities, inputs: ["T[3,5]=-inf,-inf,1,inf,inf,0,nan,inf,1,2,0,-30,-1000,1000,-inf"], dtypes: *single, gradient: false}
