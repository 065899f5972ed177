# Values that the CUDA device unpacks in packs, and products with each size of code, of team and of row tile.

dequantize:
  - {name: cuda_channels, inputs: ["i8[5,64]:-128..128", "T[5]:0.01..0.1", "none"], gradient: false}
  - name: cuda_packed_blocks
    inputs: ["i8[5,64]:-128..128", "T[5,4]:0.01..0.1", "i8[5,4]:-2..3"]
    attributes: {axis: 1, block: 32, packed: true}
    gradient: false

dequantized_linear:
  - name: cuda_bytes
    inputs: ["T[1,4112]", "i8[37,4112]:-128..128", "T[37,1]:0.001..0.002", "none", "T[37]"]
    attributes: {block: 4112}
  - name: cuda_unsigned_bytes
    inputs: ["T[3,96]", "u8[70,96]:0..256", "T[70,2]:0.001..0.002", "T[70,2]:120..136", "none"]
    attributes: {block: 64}
  - name: cuda_nibbles
    inputs: ["T[1,1,1024]", "u8[50,512]:0..256", "T[50,32]:0.01..0.02", "T[50,32]:6..10", "none"]
    attributes: {block: 32, packed: true}
  - name: cuda_signed_nibbles
    inputs: ["T[7,256]", "i8[9,128]:-128..128", "T[9,2]:0.01..0.02", "none", "T[9]"]
    attributes: {block: 128, packed: true}
  - name: cuda_many_rows
    inputs: ["T[20,128]", "i8[24,64]:-128..128", "T[24,2]:0.01..0.02", "none", "T[24]"]
    attributes: {block: 64, packed: true}
