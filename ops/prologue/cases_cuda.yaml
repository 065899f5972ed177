# Parts that the CUDA kernel reads in packs.

prologue:
  - name: cuda_packs
    inputs: ["T[2,9,16]", "f32[48]", "f32[48]", "T[2,9,8]", "T[2,9,0]", "T[2,9,24]"]
    attributes: {activation: relu}
    dtypes: [f16, bf16]
