# The CUDA copies: each width of word, the tiled transposition, and their tails.

permute:
  - name: cuda_tiles
    inputs: ["T[3,37,70]"]
    attributes: {order: [0, 2, 1]}
    dtypes: [u8, f16, f32, f64, c128]
    gradient: false
  - name: cuda_tiles_of_words
    inputs: ["T[9,2,33,4]"]
    attributes: {order: [2, 1, 0, 3]}
    dtypes: [u8, f16, f32, f64, c128]
    gradient: false
  - name: cuda_rows
    inputs: ["T[3,5,7,16]"]
    attributes: {order: [0, 2, 1, 3]}
    dtypes: [u8, f16, f32, f64, c128]
    gradient: false

slice:
  - name: cuda_unaligned
    inputs: ["T[9,40]"]
    attributes: {starts: [1, 3], steps: [2, 1], shape: [4, 32]}
    dtypes: [u8, f16, f32, f64, c128]
    gradient: false
  - name: cuda_backwards
    inputs: ["T[9,40]"]
    attributes: {starts: [8, 39], steps: [-1, -1], shape: [9, 40]}
    dtypes: [u8, f16, f32, f64, c128]
    gradient: false

concat:
  - name: cuda_mixed_widths
    inputs: ["T[7,16]", "T[7,3]", "T[7,13]"]
    attributes: {axis: 1}
    dtypes: [u8, f16, f32, f64, c128]
    gradient: false

unbroadcast:
  - {name: cuda_chunks, inputs: ["T[50,3,101]"], attributes: {shape: [3, 1]}, dtypes: [f16, f32, f64], gradient: false}
