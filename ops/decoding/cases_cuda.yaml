# Updates that the CUDA device sorts, and rows that it reads in packs.

overwrite:
  - {name: cuda_many_updates, inputs: ["T[2,9,3]", "i64[40]:0..9", "T[2,40,3]"], attributes: {axis: 1}, dtypes: [bool, f16, c64]}

rotary:
  - {name: cuda_packs, inputs: ["T[2,5,3,64]", "T[1,5,1,64]", "T[1,5,1,64]"]}

scaled_rms_norm:
  - {name: cuda_packs, inputs: ["T[3,2048]", "T[2048]"], attributes: {epsilon: 0.001}}
