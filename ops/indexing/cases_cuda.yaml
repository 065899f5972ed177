# The CUDA kernels: wide slices, colliding updates, and more than one tile of the sort and the scan.

take:
  - name: cuda_wide
    inputs: ["T[3,50,24]", "i64[7,5]:0..50"]
    attributes: {axis: 1}
    dtypes: [u8, f16, f32, f64, c128]
    gradient: false

put:
  - name: cuda_collisions
    inputs: ["T[2,9,5]", "i64[6000]:0..9", "T[2,6000,5]"]
    attributes: {axis: 1, accumulate: true}
    dtypes: [i32, f32]
    gradient: false
  - name: cuda_last_stands
    inputs: ["T[9,5]", "i64[300]:0..9", "T[300,5]"]
    dtypes: [u8, f16, f32, f64, c128]
    gradient: false

scatter:
  - name: cuda_collisions
    inputs: ["T[40,30]", "i64[300,30]:0..40", "T[300,30]"]
    attributes: {combine: add}
    dtypes: [i32, f16, f32]
    gradient: false

count_true:
  - {name: cuda_chunks, inputs: ["bool[40001]"], gradient: false}

nonzero:
  - {name: cuda_chunks, inputs: ["bool[7,3,901]"], attributes: {count: 9500}, gradient: false}
