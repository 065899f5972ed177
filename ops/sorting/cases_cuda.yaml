# More than one tile of the CUDA sort, with keys that have room for their line's number and keys that do not.

sort:
  - name: cuda_tiles
    inputs: ["T[3,3001]"]
    attributes: {descending: true}
    dtypes: [i8, u64, bf16, f32, f64]
    gradient: false
  - {name: cuda_columns, inputs: ["T[2,70,9]"], attributes: {axis: 1}, dtypes: [i64, f16], gradient: false}

topk:
  - {name: cuda_columns, inputs: ["T[2,70,9]"], attributes: {axis: 1, k: 5}, dtypes: [i16, f32, f64], gradient: false}
  - {name: cuda_three_passes, inputs: ["T[2,21001]"], attributes: {k: 900}, dtypes: [i8, bf16, f32], gradient: false}
  - {name: cuda_short_last_chunk, inputs: ["T[3,4099]"], attributes: {k: 7, largest: false}, dtypes: [u64, f16, f64], gradient: false}
  - {name: cuda_sorted, inputs: ["T[2,90]"], attributes: {k: 60}, dtypes: [f32], gradient: false}
