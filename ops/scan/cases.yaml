cumsum:
  - {name: middle_axis, inputs: ["T[2,5,3]"], attributes: {axis: 1}}
  - {name: reverse, inputs: ["T[2,5]"], attributes: {reverse: true}}
  - {name: exclusive, inputs: ["T[5,2]"], attributes: {axis: 0, exclusive: true}}
  - {name: every_mode, inputs: ["T[2,3]"], attributes: {flatten: true, exclusive: true, reverse: true}}
  - {name: flatten, inputs: ["T[2,3]"], attributes: {flatten: true}}
  - {name: empty, inputs: ["T[3,0]"]}
  - {name: values, inputs: ["T[3]=1,2,3"], attributes: {exclusive: true, reverse: true}, expect: ["[3]=5,3,0"],
     gradient: false}
  - {name: bad_axis, inputs: ["T[2]"], attributes: {axis: 3}, error: out of range}
cumprod:
  - {name: middle_axis, inputs: ["T[2,5,3]"], attributes: {axis: 1}}
  - {name: reverse, inputs: ["T[2,5]"], attributes: {reverse: true}}
  - {name: exclusive, inputs: ["T[5,2]"], attributes: {axis: 0, exclusive: true}}
  - {name: every_mode, inputs: ["T[2,3]"], attributes: {flatten: true, exclusive: true, reverse: true}}
  - {name: flatten, inputs: ["T[2,3]"], attributes: {flatten: true}}
  - {name: empty, inputs: ["T[3,0]"]}
  - {name: values, inputs: ["T[3]=2,3,4"], attributes: {exclusive: true}, expect: ["[3]=1,2,6"], gradient: false}
  - {name: with_zeros, inputs: ["T[6]=2,3,0,4,0,5"]}
logcumsumexp:
  - {name: middle_axis, inputs: ["T[2,5,3]"], attributes: {axis: 1}}
  - {name: reverse, inputs: ["T[2,5]"], attributes: {reverse: true}}
  - {name: exclusive, inputs: ["T[5,2]"], attributes: {axis: 0, exclusive: true}, gradient: false}
  - {name: every_mode, inputs: ["T[2,3]"], attributes: {flatten: true, exclusive: true, reverse: true}, gradient: false}
  - {name: flatten, inputs: ["T[2,3]"], attributes: {flatten: true}}
  - {name: empty, inputs: ["T[3,0]"]}
  - {name: no_overflow, inputs: ["T[2]=1000,0"], expect: ["[2]=1000,1000"], gradient: false}
  - {name: no_underflow, inputs: ["T[3]=-896,0,704"], expect: ["[3]=-896,0,704"], gradient: false}
  - {name: infinities, inputs: ["T[6]=-inf,-inf,1,inf,inf,0"], expect: ["[6]=-inf,-inf,1,inf,inf,inf"], gradient: false}
  - {name: opens_at_minus_infinity, inputs: ["T[3]=0,0,0"], attributes: {exclusive: true},
     expect: ["[3]=-inf,0,0.693147180559945"], dtypes: [f32, f64], gradient: false}
  - {name: wide_spread, inputs: ["T[5]=-300,-299,0,1,-200"], dtypes: [f32, f64]}
  - {name: wider_result, inputs: ["T[2,5]"], attributes: {dtype: f64}}
  - {name: integer_result, inputs: ["T[2]"], attributes: {dtype: i64}, error: floating dtype}
linear_scan:
  - {name: middle_axis, inputs: ["T[2,5,3]:-1..1", "T[2,5,3]"], attributes: {axis: 1}}
  - {name: reverse, inputs: ["T[2,7]:-1..1", "T[2,7]"], attributes: {reverse: true}}
  - {name: first_factor_is_unused, inputs: ["T[3]=inf,2,3", "T[3]=1,1,1"], expect: ["[3]=1,3,10"], gradient: false}
cummax:
  - {name: middle_axis, inputs: ["T[2,5,3]"], attributes: {axis: 1}}
  - {name: ties_and_nan, inputs: ["T[5]=1,1,0,nan,2"], expect: ["[5]=1,1,1,nan,nan", "[5]=0,1,1,3,3"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
cummin:
  - {name: middle_axis, inputs: ["T[2,5,3]"], attributes: {axis: 1}}
  - {name: ties_and_nan, inputs: ["T[5]=1,1,2,nan,0"], expect: ["[5]=1,1,1,nan,nan", "[5]=0,1,1,3,3"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
