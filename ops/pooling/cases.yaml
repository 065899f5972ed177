max_pool:
  - name: first_of_equals
    inputs: ["T[1,1,5]=1,3,3,2,2"]
    attributes: {ksize: [2], strides: [1]}
    expect: ["[1,1,4]=3,3,3,2", "[1,1,4]=1,1,2,3"]
    gradient: false
  - name: last_nan
    inputs: ["T[1,1,6]=nan,9,nan,-inf,-inf,-inf"]
    attributes: {kernel_size: [3]}
    expect: ["[1,1,2]=nan,-inf", "[1,1,2]=2,3"]
    dtypes: &floats [f16, bf16, f32, f64]
    gradient: false
  - name: ceil_drops_window_in_padding
    inputs: ["T[1,1,5]=1,2,3,4,5"]
    attributes: {kernel_size: [2], pads_before: [1], pads_after: [1], ceil_mode: true}
    expect: ["[1,1,3]=1,3,5", "[1,1,3]=0,2,4"]
  - name: window_in_padding
    inputs: ["T[1,1,2]=1,2"]
    attributes: {kernel_size: [2], pads_before: [2]}
    expect: ["[1,1,2]=-inf,2", "[1,1,2]=-1,1"]
    dtypes: *floats
    gradient: false
  - name: same
    inputs: ["T[1,1,3]=1,2,3"]
    attributes: {kernel_size: [2], padding: same}
    expect: ["[1,1,2]=2,3", "[1,1,2]=1,2"]
  - name: same_lower
    inputs: ["T[1,1,3]=1,2,3"]
    attributes: {kernel_size: [2], padding: same_lower}
    expect: ["[1,1,2]=1,3", "[1,1,2]=0,2"]
  - name: dilated
    inputs: ["T[2,3,9,8]"]
    attributes: {kernel_size: [3, 2], strides: [2, 1], dilations: [2], pads_before: [1, 0], pads_after: [2, 1], ceil_mode: true}
  - {name: volume_last, inputs: ["T[2,4,5,6,3]"], attributes: {kernel_size: [2], padding: valid, channels_last: true}}
  - {name: adaptive, inputs: ["T[2,2,5,8]"], attributes: {output_size: [7, 3]}}
  - {name: global, inputs: ["T[2,3,4,5]"], attributes: {global: true}}
  - {name: no_windows, inputs: ["T[1,1,4]"], error: exactly one of}
  - {name: too_small, inputs: ["T[1,1,2]"], attributes: {kernel_size: [3]}, error: padded to only 2}
  - {name: two_paddings, inputs: ["T[1,1,4]"], attributes: {kernel_size: [2], padding: same, pads_after: [1]}, error: explicit}
average_pool:
  - name: padding_excluded
    inputs: ["T[1,1,4]=3,6,9,12"]
    attributes: {kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1], ceil_mode: true}
    expect: ["[1,1,3]=4.5,9,12"]
  - name: padding_counted
    inputs: ["T[1,1,4]=3,6,9,12"]
    attributes: {kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1], ceil_mode: true, count_include_pad: true}
    expect: ["[1,1,3]=3,9,6"]
  - {name: divisor, inputs: ["T[1,1,4]=1,2,3,4"], attributes: {kernel_size: [2], divisor: 4}, expect: ["[1,1,2]=0.75,1.75"]}
  - {name: adaptive_overlap, inputs: ["T[1,1,5]=1,2,3,4,5"], attributes: {output_size: [3]}, expect: ["[1,1,3]=1.5,3,4.5"]}
  - {name: dilated_same, inputs: ["T[2,3,7,6]"], attributes: {kernel_size: [2, 3], strides: [2, 1], dilations: [2], padding: same}}
  - {name: volume, inputs: ["T[1,2,5,4,6]"], attributes: {kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1]}}
  - {name: global_last, inputs: ["T[2,4,5,3]"], attributes: {global: true, channels_last: true}}
average_unpool:
  - name: known
    inputs: ["T[1,1,2]=2,4"]
    attributes: {input_size: [3], kernel_size: [2], strides: [1]}
    expect: ["[1,1,3]=1,3,2"]
  - name: padded_last
    inputs: ["T[2,3,4,2]"]
    attributes: {input_size: [5, 7], kernel_size: [3], strides: [2], pads_before: [1], pads_after: [1], channels_last: true}
  - {name: adaptive, inputs: ["T[1,2,3,7]"], attributes: {input_size: [5, 4], output_size: [3, 7]}}
fractional_max_pool:
  - name: disjoint
    inputs: ["T[1,1,7]=2,4,3,1,5,2,3", "none"]
    attributes: {output_size: [5], random_u: 0.3}
    expect: ["[1,1,5]=2,4,1,5,3", "[1,1,5]=0,1,3,4,6"]
  - name: disjoint_sample_is_scaled
    inputs: ["T[1,1,8]=8,7,6,5,4,3,2,1", "none"]
    attributes: {output_size: [3], random_u: 0.6}
    expect: ["[1,1,3]=8,5,2", "[1,1,3]=0,3,6"]
  - name: overlapping
    inputs: ["T[1,2,7]=7,6,5,4,3,2,1,7,6,5,4,3,2,1", "const f32[1,2,1]=0.1,0.3"]
    attributes: {output_size: [3], kernel_size: [2]}
    expect: ["[1,2,3]=7,5,2,7,4,2", "[1,2,3]=0,2,5,0,3,5"]
  - name: samples_beyond_0_and_1
    inputs: ["T[1,2,7]=7,6,5,4,3,2,1,7,6,5,4,3,2,1", "const f32[1,2,1]=-0.3,1.5"]
    attributes: {output_size: [3], kernel_size: [2]}
    expect: ["[1,2,3]=7,6,2,7,4,2", "[1,2,3]=0,1,5,0,3,5"]
  - {name: planes, inputs: ["T[2,3,11,9]", "const f32[2,3,2]:0..0.99"], attributes: {output_size: [7, 4], kernel_size: [3, 2]}}
  - name: volume_in_half
    inputs: ["T[1,2,7,9,8]", "const f16[1,2,3]:0..0.99"]
    attributes: {output_ratio: [0.6], kernel_size: [2], rounding: f16}
  - {name: disjoint_volume, inputs: ["T[1,2,7,9,8]", "const f32[]=0.7"], attributes: {output_size: [3, 5, 8]}}
  - {name: too_many, inputs: ["T[1,1,5]", "none"], attributes: {output_size: [5], kernel_size: [2], random_u: 0.5}, error: cannot fit}
  - {name: no_samples, inputs: ["T[1,1,5]", "none"], attributes: {output_size: [2]}, error: samples or random_u}
