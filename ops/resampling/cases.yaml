resample:
  - {name: known, inputs: ["T[3]=1,2,4", "i64[2,2]=0,2,1,-1", "T[2,2]=0.5,0.5,3,7"], expect: ["[2]=2.5,6"]}
  - {name: middle_axis, inputs: ["T[2,5,3]", "i64[7,4]:-1..4", "T[7,4]"], attributes: {axis: 1}}
  - {name: last_axis, inputs: ["T[3,6]", "const i64[9,2]:0..5", "const T[9,2]"], attributes: {axis: -1}}
  - {name: outside, inputs: ["T[3]", "i64[1,1]=3", "T[1,1]"], error: out of range}
resize_taps:
  - name: linear
    inputs: []
    attributes: {input_size: 2, output_size: 4}
    expect: ["[4,2]=0,0,0,1,0,1,1,1", "[4,2]=0.25,0.75,0.75,0.25,0.25,0.75,0.75,0.25"]
  - name: nearest_tie
    inputs: []
    attributes: {input_size: 4, output_size: 2, filter: nearest, nearest: half_up}
    expect: ["[2,1]=1,3", "[2,1]=1,1"]
  - name: cubic
    inputs: []
    attributes: {input_size: 4, output_size: 1, filter: cubic}
    expect: ["[1,4]=0,1,2,3", "[1,4]=-0.09375,0.59375,0.59375,-0.09375"]
  - name: crop_outside
    inputs: []
    attributes: {input_size: 3, output_size: 2, filter: nearest, coordinates: crop, crop_start: 0.5, crop_end: 1.5}
    expect: ["[2,1]=1,-1", "[2,1]=1,0"]
  - {name: from_nothing, inputs: [], attributes: {input_size: 0, output_size: 2}, error: cannot resize}
