sum:
  - {name: last_axis, inputs: ["T[3,9]"], attributes: {axes: [-1]}}
  - {name: apart, inputs: ["T[2,3,4]"], attributes: {axes: [2, 0], keep_dims: true}}
  - {name: first_axis, inputs: ["T[3,17]"], attributes: {axes: [0]}}
  - {name: no_axes, inputs: ["T[3]"], attributes: {axes: []}}
  - {name: columns, inputs: ["T[2,2]=1,2,3,4"], attributes: {axes: [0]}, expect: ["[2]=4,6"], gradient: false}
  - {name: no_elements, inputs: ["T[2,0]"], attributes: {axes: [1]}, expect: ["[2]=0,0"], gradient: false}
  - {name: beyond_half_precision, inputs: ["T[1,4096]:1..1"], attributes: {axes: [1]}, expect: ["[1]=4096"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: bad_axis, inputs: ["T[2]"], attributes: {axes: [1]}, error: out of range}
mean:
  - {name: last_axis, inputs: ["T[3,9]"], attributes: {axes: [-1]}}
  - {name: apart, inputs: ["T[2,3,4]"], attributes: {axes: [2, 0], keep_dims: true}}
  - {name: first_axis, inputs: ["T[3,17]"], attributes: {axes: [0]}}
  - {name: no_axes, inputs: ["T[3]"], attributes: {axes: []}}
  - {name: rows, inputs: ["T[2,2]=1,2,3,4"], attributes: {axes: [1]}, expect: ["[2]=1.5,3.5"], gradient: false}
  - {name: no_elements, inputs: ["T[1,0]"], attributes: {axes: [1]}, expect: ["[1]=nan"], gradient: false}
prod:
  - {name: last_axis, inputs: ["T[3,9]:0.5..1.5"], attributes: {axes: [-1]}, dtypes: [f16, bf16, f32, f64]}
  - {name: apart, inputs: ["T[2,3,4]:0.5..1.5"], attributes: {axes: [2, 0], keep_dims: true},
     dtypes: [f16, bf16, f32, f64]}
  - {name: first_axis, inputs: ["T[3,17]"], attributes: {axes: [0]}}
  - {name: no_axes, inputs: ["T[3]"], attributes: {axes: []}}
  - {name: with_zeros, inputs: ["T[2,3]=2,0,3,0,0,4"], attributes: {axes: [1]}}
  - {name: rows, inputs: ["T[2,2]=1,2,3,4"], attributes: {axes: [1]}, expect: ["[2]=2,12"], gradient: false}
  - {name: no_elements, inputs: ["T[1,0]"], attributes: {axes: [1]}, expect: ["[1]=1"], gradient: false}
max:
  - {name: last_axis, inputs: ["T[3,9]"], attributes: {axes: [-1]}}
  - {name: apart, inputs: ["T[2,3,4]"], attributes: {axes: [2, 0], keep_dims: true}}
  - {name: first_axis, inputs: ["T[3,17]"], attributes: {axes: [0]}}
  - {name: no_axes, inputs: ["T[3]"], attributes: {axes: []}}
  - {name: nan_wins, inputs: ["T[2,2]=nan,2,3,4"], attributes: {axes: [1]}, expect: ["[2]=nan,4"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: no_floats, inputs: ["T[1,0]"], attributes: {axes: [1]}, expect: ["[1]=-inf"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
  - {name: no_integers, inputs: ["T[1,0]"], attributes: {axes: [1]}, expect: ["[1]=-128"], dtypes: [i8],
     gradient: false}
min:
  - {name: last_axis, inputs: ["T[3,9]"], attributes: {axes: [-1]}}
  - {name: apart, inputs: ["T[2,3,4]"], attributes: {axes: [2, 0], keep_dims: true}}
  - {name: first_axis, inputs: ["T[3,17]"], attributes: {axes: [0]}}
  - {name: no_axes, inputs: ["T[3]"], attributes: {axes: []}}
  - {name: nan_wins, inputs: ["T[2,2]=nan,2,3,4"], attributes: {axes: [1]}, expect: ["[2]=nan,3"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: no_floats, inputs: ["T[1,0]"], attributes: {axes: [1]}, expect: ["[1]=inf"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
  - {name: no_integers, inputs: ["T[1,0]"], attributes: {axes: [1]}, expect: ["[1]=127"], dtypes: [i8], gradient: false}
arg_max:
  - {name: middle_axis, inputs: ["T[2,9,3]"], attributes: {axis: 1, keep_dims: true}}
  - {name: first_of_ties, inputs: ["T[1,4]=0,1,1,0"], expect: ["[1]=1"], gradient: false}
  - {name: last_of_ties, inputs: ["T[1,4]=0,1,1,0"], attributes: {last: true}, expect: ["[1]=2"], gradient: false}
  - {name: first_nan, inputs: ["T[1,4]=inf,-inf,nan,nan"], expect: ["[1]=2"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
  - {name: empty_axis, inputs: ["T[2,0]"], error: needs an element}
arg_min:
  - {name: middle_axis, inputs: ["T[2,9,3]"], attributes: {axis: 1, keep_dims: true}}
  - {name: first_of_ties, inputs: ["T[1,4]=1,0,0,1"], expect: ["[1]=1"], gradient: false}
  - {name: last_of_ties, inputs: ["T[1,4]=1,0,0,1"], attributes: {last: true}, expect: ["[1]=2"], gradient: false}
  - {name: first_nan, inputs: ["T[1,4]=inf,-inf,nan,nan"], expect: ["[1]=2"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
  - {name: empty_axis, inputs: ["T[2,0]"], error: needs an element}
