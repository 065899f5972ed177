special:
  - {name: erfinv, inputs: ["T[7]:-0.8..0.8"], attributes: {function: erfinv}}
  - {name: erfinv_values, inputs: ["T[3]=1e-12,-0.3,0.96875"], attributes: {function: erfinv},
     expect: ["[3]=8.86226925452758e-13,-0.272462714726754,1.52301940199696"], dtypes: [f32, f64], gradient: false}
  - {name: erfcx, inputs: ["T[7]:-1..3"], attributes: {function: erfcx}}
  - {name: erfcx_values, inputs: ["T[3]=-1,2,30"], attributes: {function: erfcx},
     expect: ["[3]=5.00898008076228,0.255395676310506,0.0187958888614168"], dtypes: [f32, f64], gradient: false}
  - {name: ndtri, inputs: ["T[7]:0.1..0.9"], attributes: {function: ndtri}}
  - {name: ndtri_values, inputs: ["T[2]=0.125,0.75"], attributes: {function: ndtri},
     expect: ["[2]=-1.15034938037601,0.674489750196082"], dtypes: [f32, f64], gradient: false}
  - {name: log_ndtr, inputs: ["T[7]"], attributes: {function: log_ndtr}}
  - {name: log_ndtr_values, inputs: ["T[2]=-50,1"], attributes: {function: log_ndtr},
     expect: ["[2]=-1254.83136113942,-0.17275377902345"], dtypes: [f32, f64], gradient: false}
  - {name: lgamma, inputs: ["T[7]:0.5..4"], attributes: {function: lgamma}}
  - {name: lgamma_values, inputs: ["T[2]=-0.5,5"], attributes: {function: lgamma},
     expect: ["[2]=1.26551212348464,3.17805383034794"], dtypes: [f32, f64], gradient: false}
  - {name: airy_ai_values, inputs: ["T[3]=-5,0,2"], attributes: {function: airy_ai},
     expect: ["[3]=0.350761009024114,0.355028053887817,0.0349241304232744"], dtypes: [f32, f64], gradient: false}
  - {name: bessel_j0, inputs: ["T[7]"], attributes: {function: bessel_j0}}
  - {name: bessel_j0_values, inputs: ["T[2]=-1,9"], attributes: {function: bessel_j0},
     expect: ["[2]=0.765197686557967,-0.0903336111828761"], dtypes: [f32, f64], gradient: false}
  - {name: bessel_j1, inputs: ["T[7]:0.5..9"], attributes: {function: bessel_j1}}
  - {name: bessel_j1_values, inputs: ["T[2]=-1,9"], attributes: {function: bessel_j1},
     expect: ["[2]=-0.440050585744933,0.245311786573325"], dtypes: [f32, f64], gradient: false}
  - {name: bessel_y0, inputs: ["T[7]:0.5..9"], attributes: {function: bessel_y0}}
  - {name: bessel_y0_values, inputs: ["T[2]=1,9"], attributes: {function: bessel_y0},
     expect: ["[2]=0.088256964215677,0.249936698285025"], dtypes: [f32, f64], gradient: false}
  - {name: bessel_y1, inputs: ["T[7]:0.5..9"], attributes: {function: bessel_y1}}
  - {name: bessel_y1_values, inputs: ["T[2]=1,9"], attributes: {function: bessel_y1},
     expect: ["[2]=-0.781212821300289,0.104314575196716"], dtypes: [f32, f64], gradient: false}
  - {name: bessel_i0e, inputs: ["T[7]:0.5..9"], attributes: {function: bessel_i0e}}
  - {name: bessel_i0e_values, inputs: ["T[2]=-1,9"], attributes: {function: bessel_i0e},
     expect: ["[2]=0.46575960759364,0.134959524581723"], dtypes: [f32, f64], gradient: false}
  - {name: bessel_i1e, inputs: ["T[7]:-9..-0.5"], attributes: {function: bessel_i1e}}
  - {name: bessel_i1e_values, inputs: ["T[2]=-1,9"], attributes: {function: bessel_i1e},
     expect: ["[2]=-0.207910415349708,0.127224983935891"], dtypes: [f32, f64], gradient: false}
  - {name: bessel_k0e, inputs: ["T[7]:0.5..9"], attributes: {function: bessel_k0e}}
  - {name: bessel_k0e_values, inputs: ["T[2]=1,9"], attributes: {function: bessel_k0e},
     expect: ["[2]=1.1444630798069,0.412295549231418"], dtypes: [f32, f64], gradient: false}
  - {name: bessel_k1e, inputs: ["T[7]:0.5..9"], attributes: {function: bessel_k1e}}
  - {name: bessel_k1e_values, inputs: ["T[2]=1,9"], attributes: {function: bessel_k1e},
     expect: ["[2]=1.63615348626326,0.434625245347435"], dtypes: [f32, f64], gradient: false}
polygamma:
  - {name: digamma, inputs: ["T[7]:0.5..4"]}
  - {name: digamma_values, inputs: ["T[3]=1,0,-1"], expect: ["[3]=-0.577215664901533,-inf,nan"], dtypes: [f32, f64],
     gradient: false}
  - {name: trigamma, inputs: ["T[2]=1,-0.5"], attributes: {order: 1}, expect: ["[2]=1.64493406684823,8.93480220054468"],
     dtypes: [f32, f64], gradient: false}
  - {name: negative_order, inputs: ["T[1]"], attributes: {order: -1}, error: negative order}
zeta:
  - {name: many, inputs: ["T[7]:2..4", "T[7]:1..3"], fixed: [0]}
  - {name: values, inputs: ["T[4]=2,1,0.5,3", "T[4]=1,1,1,-2"], expect: ["[4]=1.64493406684823,inf,nan,inf"],
     dtypes: [f32, f64], gradient: false}
incomplete_gamma:
  - {name: lower, inputs: ["T[7]:1..4", "T[7]:0.5..4"], fixed: [0]}
  - {name: upper, inputs: ["T[7]:1..4", "T[7]:0.5..4"], attributes: {upper: true}, fixed: [0]}
  - {name: values, inputs: ["T[4]=1,0,0,2", "T[4]=1,1,0,inf"], expect: ["[4]=0.632120558828558,1,nan,1"],
     dtypes: [f32, f64], gradient: false}
  - {name: large, inputs: ["T[1]=1000000", "T[1]=1001000"], expect: ["[1]=0.84134478636834"], dtypes: [f32],
     gradient: false}
orthogonal_polynomial:
  - {name: chebyshev_t, inputs: ["T[3]=2,2,2", "T[3]=-1,0,3"], attributes: {kind: chebyshev_t}, expect: ["[3]=0,1,26"],
     dtypes: [f32, f64], gradient: false}
  - {name: chebyshev_u, inputs: ["T[3]=2,2,2", "T[3]=-1,0,3"], attributes: {kind: chebyshev_u}, expect: ["[3]=0,1,56"],
     dtypes: [f32, f64], gradient: false}
  - {name: chebyshev_v, inputs: ["T[3]=2,2,2", "T[3]=-1,0,3"], attributes: {kind: chebyshev_v}, expect: ["[3]=0,1,41"],
     dtypes: [f32, f64], gradient: false}
  - {name: chebyshev_w, inputs: ["T[3]=2,2,2", "T[3]=-1,0,3"], attributes: {kind: chebyshev_w}, expect: ["[3]=0,1,71"],
     dtypes: [f32, f64], gradient: false}
  - {name: hermite_h, inputs: ["T[3]=2,2,2", "T[3]=-1,0,3"], attributes: {kind: hermite_h}, expect: ["[3]=0,1,40"],
     dtypes: [f32, f64], gradient: false}
  - {name: hermite_he, inputs: ["T[3]=2,2,2", "T[3]=-1,0,3"], attributes: {kind: hermite_he}, expect: ["[3]=0,1,2"],
     dtypes: [f32, f64], gradient: false}
  - {name: laguerre, inputs: ["T[3]=2,2,2", "T[3]=-1,0,3"], attributes: {kind: laguerre},
     expect: ["[3]=0,1,-0.333333333333333"], dtypes: [f32, f64], gradient: false}
  - {name: legendre, inputs: ["T[3]=2,2,2", "T[3]=-1,0,3"], attributes: {kind: legendre}, expect: ["[3]=0,1,17"],
     dtypes: [f32, f64], gradient: false}
  - {name: every_dtype, inputs: ["T[1]=0.5", "T[1]=2"], attributes: {kind: chebyshev_t}, expect: ["[1]=-0.5"],
     gradient: false}
