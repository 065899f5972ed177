# A weight that the CUDA device packs, and attention on one projection over more than one tile.

fused_linear:
  - name: cuda_packed_weight
    inputs: ["T[520,12]", "const T[9,12]", "none", "T[9]", "T[520,9]"]
    attributes: {transposed: true, activation: relu}
    dtypes: [f32]

fused_attention:
  - name: cuda_tiles
    inputs: ["T[1,70,48]", "T[1,70,48]", "T[1,70,48]", "none"]
    attributes: {heads: 2, head_size: 8, offsets: [0, 16, 32], scale: 0.3}
