# The CUDA kernel's ways to read, with and without chunks.

sum:
  - {name: cuda_packed_rows, inputs: ["T[70,256]"], attributes: {axes: [1]}, dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_odd_rows, inputs: ["T[70,251]"], attributes: {axes: [1]}, dtypes: [f16, f32, f64], gradient: false}
  - name: cuda_packed_columns
    inputs: ["T[500,72]"]
    attributes: {axes: [0]}
    dtypes: [f16, f32, f64]
    gradient: false
  - {name: cuda_odd_columns, inputs: ["T[500,67]"], attributes: {axes: [0]}, dtypes: [i32, f32], gradient: false}
  - {name: cuda_few_columns, inputs: ["T[9000,3]"], attributes: {axes: [0]}, dtypes: [f32], gradient: false}
  - {name: cuda_flat, inputs: ["T[60004]"], attributes: {axes: [0]}, dtypes: [i64, f32], gradient: false}
  - {name: cuda_apart, inputs: ["T[9,5,7,52]"], attributes: {axes: [0, 2, 3]}, dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_short_rows, inputs: ["T[3000,3]"], attributes: {axes: [1]}, dtypes: [f32], gradient: false}

mean:
  - {name: cuda_chunks, inputs: ["T[2,20001]:0..1"], attributes: {axes: [1]}, dtypes: [f16, f32, f64], gradient: false}

max:
  - {name: cuda_chunks, inputs: ["T[400,64]"], attributes: {axes: [0]}, dtypes: [u8, i64, f32], gradient: false}

arg_max:
  - name: cuda_ties_across_chunks
    inputs: ["T[2,20001]"]
    attributes: {last: true}
    dtypes: [i8, f32]
    gradient: false
  - {name: cuda_columns, inputs: ["T[400,64]"], attributes: {axis: 0}, dtypes: [i8, f32], gradient: false}
