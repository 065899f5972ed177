# Rows and channels that span several vectors. The comparison covers the indices too.

max_pool: &layouts
  - {name: vector_rows, inputs: ["T[2,3,11,45]"], attributes: {kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1], ceil_mode: true}, dtypes: &narrow [bf16, f32], gradient: false}
  - {name: vector_channels, inputs: ["T[2,7,8,21]"], attributes: {kernel_size: [3, 2], strides: [2, 1], dilations: [1, 2], pads_before: [1], channels_last: true}, dtypes: *narrow, gradient: false}
  - {name: vector_adaptive, inputs: ["T[1,2,5,7,50]"], attributes: {output_size: [2, 3, 19]}, dtypes: *narrow, gradient: false}
  - {name: ties_and_nans, inputs: ["T[1,3,2,3]=0,1,0,1,0,1,0,nan,nan,nan,0,0,-inf,-inf,-inf,-inf,-inf,-inf"], attributes: {kernel_size: [2], strides: [1]}, dtypes: *narrow, gradient: false}
average_pool: *layouts
fractional_max_pool:
  - {name: vector_overlapping, inputs: ["T[2,3,30,50]", "T[2,3,2]:0..0.99"], attributes: {kernel_size: [3], output_size: [17, 21]}, dtypes: *narrow, gradient: false}
  - {name: vector_disjoint, inputs: ["T[1,2,7,9,50]", "none"], attributes: {random_u: 0.3, output_size: [3, 4, 21]}, dtypes: *narrow, gradient: false}
