wrap_index:
  - {name: positive, inputs: ["T[2]=0,3"], attributes: {size: 4}, expect: ["[2]=0,3"]}
  - {name: negative, inputs: ["T[2]=-4,-1"], attributes: {size: 4}, dtypes: [i8, i64], expect: ["[2]=0,3"]}
  - {name: too_large, inputs: ["T[1]=4"], attributes: {size: 4}, error: out of range}
take:
  - {name: repeats, inputs: ["T[3]=0,1,0", "i64[2,2]=1,1,2,0"], expect: ["[2,2]=1,1,0,0"]}
  - {name: middle, inputs: ["T[2,5,3]", "i64[7]:0..5"], attributes: {axis: 1}}
  - {name: one_index, inputs: ["T[4,6]", "i64[]=5"], attributes: {axis: -1}}
  - {name: negative, inputs: ["T[3]", "i64[1]=-1"], error: out of range}
put:
  - {name: replace, inputs: ["T[2,5,3]", "i64[3]=4,0,2", "T[2,3,3]"], attributes: {axis: 1}}
  - {name: last_stands, inputs: ["T[2]=0,0", "i64[2]=1,1", "T[2]=0,1"], expect: ["[2]=0,1"], gradient: false}
  - {name: accumulate, inputs: ["T[4,3]", "i64[9]:0..4", "T[9,3]"], attributes: {accumulate: true}}
  - {name: too_large, inputs: ["T[2]", "i64[1]=2", "T[1]"], error: out of range}
gather:
  - {name: rows, inputs: ["T[2,2]=0,1,1,0", "i64[2,1]=1,1"], attributes: {axis: 1}, expect: ["[2,1]=1,0"]}
  - {name: middle, inputs: ["T[2,5,3]", "i64[2,7,3]:0..5"], attributes: {axis: 1}}
  - {name: too_large, inputs: ["T[2]", "i64[1]=2"], error: out of range}
scatter:
  - {name: replace, inputs: ["T[2,3]", "i64[2,2]=2,0,1,2", "T[2,2]"], attributes: {axis: 1}}
  - {name: add, inputs: ["T[3,4]", "i64[6,4]:0..3", "T[6,4]"], attributes: {combine: add}}
  - {name: mul, inputs: ["T[3,4]", "i64[4,4]:0..3", "T[4,4]"], attributes: {combine: mul}}
  - {name: min, inputs: ["T[3,4]", "i64[6,4]:0..3", "T[6,4]"], attributes: {combine: min}}
  - name: max_keeps_nan
    inputs: ["T[2]=nan,1", "i64[3]=0,1,1", "T[3]=5,3,2"]
    attributes: {combine: max}
    dtypes: [f32]
    expect: ["[2]=nan,3"]
count_true:
  - {name: some, inputs: ["T[2,2]=1,0,1,1"], expect: ["[]=3"]}
  - {name: empty, inputs: ["T[0]"], expect: ["[]=0"]}
  - {name: long, inputs: ["T[5000]"]}
nonzero:
  - {name: spare_row, inputs: ["T[2,2]=0,1,1,0"], attributes: {count: 3}, expect: ["[3,2]=0,1,1,0,-1,-1"]}
  - {name: cut_short, inputs: ["T[40,50]"], attributes: {count: 300}}
