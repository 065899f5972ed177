# Boxes that are large enough to be shared among threads, and transpositions with ragged edges.

permute:
  - {name: ragged_transposition, inputs: ["T[2,37,21]"], attributes: {order: [0, 2, 1]}, dtypes: &sizes [u8, f16, f32, f64], gradient: false}
  - {name: threaded_transposition, inputs: ["T[3,90,101]"], attributes: {order: [1, 2, 0]}, dtypes: *sizes, gradient: false}
  - {name: threaded_rows, inputs: ["T[40,12,50]"], attributes: {order: [1, 0, 2]}, dtypes: *sizes, gradient: false}
slice:
  - {name: threaded_backward, inputs: ["T[200,300]"], attributes: {starts: [199, 1], steps: [-1, 2], shape: [200, 140]}, dtypes: *sizes, gradient: false}
broadcast:
  - {name: threaded_fill, inputs: ["T[7,1]"], attributes: {shape: [3, 7, 1001]}, dtypes: *sizes, gradient: false}
cast:
  - {name: to_f16, inputs: [&edges "T[11]=nan,inf,-inf,65519,65520,1e-7,2e-8,1.00048828125,1.00390625,1.01171875,3.4e38"], attributes: {dtype: f16}, dtypes: [f32], gradient: false}
  - {name: to_bf16, inputs: [*edges], attributes: {dtype: bf16}, dtypes: [f32], gradient: false}
  - {name: from_halves, inputs: [*edges], attributes: {dtype: f32}, dtypes: [f16, bf16], gradient: false}
