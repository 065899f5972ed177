# The CUDA kernel's tiles, columns and chunks.

cumsum:
  - name: cuda_chunks
    inputs: ["T[20001]"]
    attributes: {exclusive: true, reverse: true}
    dtypes: [i32, f32]
    gradient: false
  - {name: cuda_columns, inputs: ["T[2,300,11]"], attributes: {axis: 1}, dtypes: [i8, f16, f64], gradient: false}

logcumsumexp:
  - {name: cuda_two_tiles, inputs: ["T[3,4500]"], dtypes: [f16, f32, f64], gradient: false}
  - {name: cuda_chunks, inputs: ["T[30001]"], attributes: {reverse: true}, dtypes: [f32, f64], gradient: false}
  - name: cuda_column_chunks
    inputs: ["T[1700,13]"]
    attributes: {axis: 0, exclusive: true}
    dtypes: [f16, f32, f64]
    gradient: false
  - {name: cuda_converted, inputs: ["T[2,700]"], attributes: {dtype: f32}, dtypes: [f16, f64], gradient: false}
  - {name: cuda_settled_tiles, inputs: ["T[700,16]"], attributes: {axis: 0, exclusive: true}, dtypes: [f32], gradient: false}
  - {name: cuda_wide_range, inputs: ["T[3,900]:-500..500"], dtypes: [f32], gradient: false}

cumprod:
  - name: cuda_levels
    inputs: ["T[3001]:0.98..1.02"]
    attributes: {exclusive: true, reverse: true}
    dtypes: [f32, f64]
    gradient: false
  - {name: cuda_columns, inputs: ["T[2,150,3]:1..4"], attributes: {axis: 1}, dtypes: [i64, f32], gradient: false}

linear_scan:
  - name: cuda_levels
    inputs: ["T[2,2000,3]:-1.1..1.1", "T[2,2000,3]"]
    attributes: {axis: 1, reverse: true}
    dtypes: [f32, f64]
    gradient: false

cummax:
  - {name: cuda_levels, inputs: ["T[2,2500]"], dtypes: [i8, f16, f32], gradient: false}

cummin:
  - {name: cuda_columns, inputs: ["T[300,5]"], attributes: {axis: 0}, dtypes: [u64, f32], gradient: false}
