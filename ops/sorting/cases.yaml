sort:
  - {name: middle_axis, inputs: ["T[2,9,3]"], attributes: {axis: 1}}
  - {name: stable, inputs: ["T[4]=1,0,1,0"], attributes: {descending: true}, expect: ["[4]=1,1,0,0", "[4]=0,2,1,3"],
     gradient: false}
  - {name: nan_is_largest, inputs: ["T[5]=nan,0,inf,-0.0,-2"], expect: ["[5]=-2,0,0,inf,nan", "[5]=4,1,3,2,0"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: negative, inputs: ["T[3]=1,-3,-1"], expect: ["[3]=-3,-1,1", "[3]=1,2,0"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
topk:
  - {name: largest, inputs: ["T[3,11]"], attributes: {k: 4}}
  - {name: smallest, inputs: ["T[6,2]"], attributes: {k: 6, axis: 0, largest: false}}
  - {name: values, inputs: ["T[4]=2,5,1,5"], attributes: {k: 3}, expect: ["[3]=5,5,2", "[3]=1,3,0"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
  - {name: too_many, inputs: ["T[2]"], attributes: {k: 3}, error: cannot take 3}
searchsorted:
  - {name: left, inputs: ["T[4]=1,3,3,5", "T[3]=0,3,6"], expect: ["[3]=0,1,4"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
  - {name: right, inputs: ["T[4]=1,3,3,5", "T[3]=0,3,6"], attributes: {right: true}, expect: ["[3]=0,3,4"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
  - {name: rows, inputs: ["T[2,2]=1,2,3,4", "T[2,1]=3,3"], expect: ["[2,1]=2,0"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
  - {name: nothing_sorted, inputs: ["T[0]", "T[2]"], expect: ["[2]=0,0"], gradient: false}
  - {name: nan, inputs: ["T[2]=1,nan", "T[2]=inf,nan"], attributes: {right: true}, expect: ["[2]=1,2"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
order_rows:
  - {name: stable, inputs: ["T[4,2]=1,0,0,1,1,0,0,0"], expect: ["[4]=3,1,0,2"], gradient: false}
