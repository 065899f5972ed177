matmul:
  - {name: blocks, inputs: ["T[260,9]", "T[270,9]"], attributes: {transpose_b: true}, dtypes: [f32, f64], gradient: false}
  - {name: broadcast_panels, inputs: ["T[3,1,11,14]", "T[2,11,35]"], attributes: {transpose_a: true}, dtypes: [f32, f64], gradient: false}
