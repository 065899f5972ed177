add:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: wraps, inputs: ["T[1]=127", "T[1]=1"], expect: ["[1]=-128"], dtypes: [i8], gradient: false}
  - {name: empty, inputs: ["T[0,3]", "T[3]"]}
  - {name: rank_0, inputs: ["T[]", "T[]"]}
  - {name: unequal_sizes, inputs: ["T[2]", "T[3]"], error: broadcast}
sub:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: order, inputs: ["T[2]=5,3", "T[2]=2,3"], expect: ["[2]=3,0"], gradient: false}
mul:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: values, inputs: ["T[2]=3,-2", "T[2]=4,5"], expect: ["[2]=12,-10"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
div:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]:1..3"]}
  - {name: truncates, inputs: ["T[5]=-7,7,-7,7,-6", "T[5]=2,-2,-2,2,3"], expect: ["[5]=-3,-3,3,3,-2"],
     dtypes: [i8, i16, i32, i64], gradient: false}
  - {name: float_by_zero, inputs: ["T[3]=1,-1,0", "T[3]=0,0,0"], expect: ["[3]=inf,-inf,nan"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: by_zero, inputs: ["T[2]=1,2", "T[2]=1,0"], dtypes: [u8, u16, u32, u64, i8, i16, i32, i64],
     error: division by zero}
  - {name: lowest_by_minus_one, inputs: ["T[1]=-2147483648", "T[1]=-1"], expect: ["[1]=-2147483648"], dtypes: [i32],
     gradient: false}
floor_divide:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]:1..3"]}
  - {name: signs, inputs: ["T[5]=-7,7,-7,7,-6", "T[5]=2,-2,-2,2,3"], expect: ["[5]=-4,-4,3,3,-2"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
  - {name: quotient_rounds_up, inputs: ["T[1]=1", "T[1]=0.1"], expect: ["[1]=9"], dtypes: [f32, f64], gradient: false}
  - {name: by_zero, inputs: ["T[2]=1,2", "T[2]=1,0"], dtypes: [u8, u16, u32, u64, i8, i16, i32, i64],
     error: division by zero}
remainder:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]:1..3"]}
  - {name: signs, inputs: ["T[5]=-7,7,-7,7,-6", "T[5]=2,-2,-2,2,3"], expect: ["[5]=1,-1,-1,1,0"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
  - {name: by_zero, inputs: ["T[2]=1,2", "T[2]=1,0"], dtypes: [u8, u16, u32, u64, i8, i16, i32, i64],
     error: division by zero}
fmod:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]:1..3"]}
  - {name: signs, inputs: ["T[5]=-7,7,-7,7,-6", "T[5]=2,-2,-2,2,3"], expect: ["[5]=-1,1,-1,1,0"],
     dtypes: [i8, i32, i64, f16, bf16, f32, f64], gradient: false}
  - {name: by_zero, inputs: ["T[2]=1,2", "T[2]=1,0"], dtypes: [u8, u16, u32, u64, i8, i16, i32, i64],
     error: division by zero}
pow:
  - {name: broadcast, inputs: ["T[3,1,5]:1..3", "T[4,1]:0..3"]}
  - {name: negative_powers, inputs: ["T[4]=2,1,-1,-1", "T[4]=-1,-3,-3,-2"], expect: ["[4]=0,1,-1,1"],
     dtypes: [i8, i16, i32, i64], gradient: false}
  - {name: edges, inputs: ["T[3]=0,-8,-2", "T[3]=0,0.5,3"], expect: ["[3]=1,nan,-8"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
neg:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=2,-3"], expect: ["[2]=-2,3"], dtypes: [i8, i32, i64, f16, bf16, f32, f64],
     gradient: false}
abs:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=2,-3"], expect: ["[2]=2,3"], dtypes: [i8, i32, i64, f16, bf16, f32, f64],
     gradient: false}
sign:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: edges, inputs: ["T[4]=-2,0,inf,nan"], expect: ["[4]=-1,0,1,0"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
reciprocal:
  - {name: many, inputs: ["T[3,13]:0.5..3"]}
  - {name: edges, inputs: ["T[4]=0,-0.0,inf,4"], expect: ["[4]=inf,-inf,0,0.25"], gradient: false}
maximum:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: nan_wins, inputs: ["T[3]=nan,1,2", "T[3]=1,nan,3"], expect: ["[3]=nan,nan,3"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
minimum:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: nan_wins, inputs: ["T[3]=nan,1,2", "T[3]=1,nan,3"], expect: ["[3]=nan,nan,2"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
clamp:
  - {name: broadcast, inputs: ["T[3,7]", "T[7]", "T[3,1]"]}
  - {name: edges, inputs: ["T[4]=nan,-inf,5,0.5", "T[1]=0", "T[1]=1"], expect: ["[4]=nan,0,1,0.5"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: crossed_bounds, inputs: ["T[2]=0,5", "T[1]=3", "T[1]=1"], expect: ["[2]=1,1"], gradient: false}
floor:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[4]=-2.5,-0.75,0.5,1.5"], expect: ["[4]=-3,-1,0,1"], gradient: false}
ceil:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[4]=-2.5,-0.75,0.5,1.5"], expect: ["[4]=-2,0,1,2"], gradient: false}
round:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[4]=-2.5,-0.75,0.5,1.5"], expect: ["[4]=-2,-1,0,2"], gradient: false}
trunc:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[4]=-2.5,-0.75,0.5,1.5"], expect: ["[4]=-2,0,0,1"], gradient: false}
sqrt:
  - {name: many, inputs: ["T[3,13]:0.5..3"]}
  - {name: values, inputs: ["T[2]=0,2"], expect: ["[2]=0,1.4142135623731"], dtypes: [f32, f64], gradient: false}
rsqrt:
  - {name: many, inputs: ["T[3,13]:0.5..3"]}
  - {name: values, inputs: ["T[2]=4,2"], expect: ["[2]=0.5,0.707106781186548"], dtypes: [f32, f64], gradient: false}
hypot:
  - {name: broadcast, inputs: ["T[3,1,5]:0.5..2", "T[4,1]"]}
  - {name: no_overflow, inputs: ["T[1]=3e+30", "T[1]=4e+30"], expect: ["[1]=5e+30"], dtypes: [f32, f64],
     gradient: false}
exp:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=-20,1"], expect: ["[2]=2.06115362243856e-09,2.71828182845905"], dtypes: [f32, f64],
     gradient: false}
  - {name: edges, inputs: ["T[4]=-inf,inf,nan,1000"], expect: ["[4]=0,inf,nan,inf"], gradient: false}
expm1:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=1e-10,1"], expect: ["[2]=1.00000000005e-10,1.71828182845905"], dtypes: [f32, f64],
     gradient: false}
log:
  - {name: many, inputs: ["T[3,13]:0.5..3"]}
  - {name: values, inputs: ["T[2]=1,10"], expect: ["[2]=0,2.30258509299405"], dtypes: [f32, f64], gradient: false}
  - {name: edges, inputs: ["T[3]=0,-1,inf"], expect: ["[3]=-inf,nan,inf"], gradient: false}
log1p:
  - {name: many, inputs: ["T[3,13]:-0.5..3"]}
  - {name: values, inputs: ["T[2]=1e-10,1"], expect: ["[2]=9.9999999995e-11,0.693147180559945"], dtypes: [f32, f64],
     gradient: false}
log2:
  - {name: many, inputs: ["T[3,13]:0.5..3"]}
  - {name: values, inputs: ["T[2]=8,3"], expect: ["[2]=3,1.58496250072116"], dtypes: [f32, f64], gradient: false}
log10:
  - {name: many, inputs: ["T[3,13]:0.5..3"]}
  - {name: values, inputs: ["T[2]=1000,3"], expect: ["[2]=3,0.477121254719662"], dtypes: [f32, f64], gradient: false}
log_add_exp:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: edges, inputs: ["T[5]=1000,-inf,inf,inf,nan", "T[5]=0,-inf,inf,-inf,0"],
     expect: ["[5]=1000,-inf,inf,inf,nan"], gradient: false}
  - {name: tie, inputs: ["T[1]=0", "T[1]=0"], expect: ["[1]=0.693147180559945"], dtypes: [f32, f64], gradient: false}
sin:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=1,100"], expect: ["[2]=0.841470984807897,-0.506365641109759"], dtypes: [f32, f64],
     gradient: false}
cos:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=1,100"], expect: ["[2]=0.54030230586814,0.862318872287684"], dtypes: [f32, f64],
     gradient: false}
tan:
  - {name: many, inputs: ["T[3,13]:-1..1"]}
  - {name: values, inputs: ["T[2]=1,-2"], expect: ["[2]=1.5574077246549,2.18503986326152"], dtypes: [f32, f64],
     gradient: false}
asin:
  - {name: many, inputs: ["T[3,13]:-0.8..0.8"]}
  - {name: values, inputs: ["T[2]=0.5,-1"], expect: ["[2]=0.523598775598299,-1.5707963267949"], dtypes: [f32, f64],
     gradient: false}
acos:
  - {name: many, inputs: ["T[3,13]:-0.8..0.8"]}
  - {name: values, inputs: ["T[2]=0.5,-1"], expect: ["[2]=1.0471975511966,3.14159265358979"], dtypes: [f32, f64],
     gradient: false}
atan:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=1,-20"], expect: ["[2]=0.785398163397448,-1.52083793107295"], dtypes: [f32, f64],
     gradient: false}
atan2:
  - {name: broadcast, inputs: ["T[3,1,5]:0.5..2", "T[4,1]"]}
  - {name: quadrants, inputs: ["T[2]=1,-1", "T[2]=-1,0"], expect: ["[2]=2.35619449019234,-1.5707963267949"],
     dtypes: [f32, f64], gradient: false}
sinh:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=1,-2"], expect: ["[2]=1.1752011936438,-3.62686040784702"], dtypes: [f32, f64],
     gradient: false}
cosh:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=1,-2"], expect: ["[2]=1.54308063481524,3.76219569108363"], dtypes: [f32, f64],
     gradient: false}
tanh:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[3]=1e-05,1,-100"], expect: ["[3]=9.99999999966667e-06,0.761594155955765,-1"],
     dtypes: [f32, f64], gradient: false}
asinh:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=1,-2"], expect: ["[2]=0.881373587019543,-1.44363547517881"], dtypes: [f32, f64],
     gradient: false}
acosh:
  - {name: many, inputs: ["T[3,13]:1.5..3"]}
  - {name: values, inputs: ["T[2]=1,2"], expect: ["[2]=0,1.31695789692482"], dtypes: [f32, f64], gradient: false}
atanh:
  - {name: many, inputs: ["T[3,13]:-0.8..0.8"]}
  - {name: values, inputs: ["T[2]=0.5,-0.25"], expect: ["[2]=0.549306144334055,-0.255412811882995"], dtypes: [f32, f64],
     gradient: false}
erf:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=0.5,-2"], expect: ["[2]=0.520499877813047,-0.995322265018953"], dtypes: [f32, f64],
     gradient: false}
erfc:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=0.5,5"], expect: ["[2]=0.479500122186953,1.53745979442804e-12"], dtypes: [f32, f64],
     gradient: false}
sigmoid:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=-2,1"], expect: ["[2]=0.119202922022118,0.731058578630005"], dtypes: [f32, f64],
     gradient: false}
  - {name: edges, inputs: ["T[3]=-1000,1000,nan"], expect: ["[3]=0,1,nan"], gradient: false}
relu:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: edges, inputs: ["T[4]=nan,-inf,-1,2"], expect: ["[4]=nan,0,0,2"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
gelu:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=-1,2"], expect: ["[2]=-0.158655253931457,1.95449973610364"], dtypes: [f32, f64],
     gradient: false}
gelu_tanh:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=-1,2"], expect: ["[2]=-0.158808009391723,1.95459769408777"], dtypes: [f32, f64],
     gradient: false}
silu:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[2]=-1,2"], expect: ["[2]=-0.268941421369995,1.76159415595576"], dtypes: [f32, f64],
     gradient: false}
hardtanh:
  - {name: broadcast, inputs: ["T[3,7]", "T[7]", "T[3,1]"]}
  - {name: values, inputs: ["T[3]=0,3,9", "T[1]=1", "T[1]=6"], expect: ["[3]=1,3,6"], gradient: false}
hardsigmoid:
  - {name: many, inputs: ["T[3,13]:-5..5"]}
  - {name: values, inputs: ["T[4]=-4,0,1.5,4"], expect: ["[4]=0,0.5,0.75,1"], gradient: false}
hardswish:
  - {name: many, inputs: ["T[3,13]:-5..5"]}
  - {name: values, inputs: ["T[3]=-4,1.5,4"], expect: ["[3]=0,1.125,4"], gradient: false}
equal:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: with_nan, inputs: ["T[4]=0,1,2,nan", "T[1]=1"], expect: ["[4]=0,1,0,0"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
not_equal:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: with_nan, inputs: ["T[4]=0,1,2,nan", "T[1]=1"], expect: ["[4]=1,0,1,1"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
less:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: with_nan, inputs: ["T[4]=0,1,2,nan", "T[1]=1"], expect: ["[4]=1,0,0,0"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
less_equal:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: with_nan, inputs: ["T[4]=0,1,2,nan", "T[1]=1"], expect: ["[4]=1,1,0,0"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
greater:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: with_nan, inputs: ["T[4]=0,1,2,nan", "T[1]=1"], expect: ["[4]=0,0,1,0"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
greater_equal:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: with_nan, inputs: ["T[4]=0,1,2,nan", "T[1]=1"], expect: ["[4]=0,1,1,0"], dtypes: [f16, bf16, f32, f64],
     gradient: false}
is_nan:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: values, inputs: ["T[3]=nan,inf,0"], expect: ["[3]=1,0,0"], dtypes: [f16, bf16, f32, f64], gradient: false}
sign_bit:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: zeros, inputs: ["T[3]=-0.0,0,-1"], expect: ["[3]=1,0,1"], dtypes: [f16, bf16, f32, f64], gradient: false}
logical_and:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: truth_table, inputs: ["T[4]=0,0,1,1", "T[4]=0,1,0,1"], expect: ["[4]=0,0,0,1"], gradient: false}
logical_or:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: truth_table, inputs: ["T[4]=0,0,1,1", "T[4]=0,1,0,1"], expect: ["[4]=0,1,1,1"], gradient: false}
logical_xor:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: truth_table, inputs: ["T[4]=0,0,1,1", "T[4]=0,1,0,1"], expect: ["[4]=0,1,1,0"], gradient: false}
logical_not:
  - {name: truth_table, inputs: ["T[2]=0,1"], expect: ["[2]=1,0"], gradient: false}
where:
  - {name: broadcast, inputs: ["bool[3,1,5]", "T[4,1]", "T[5]"]}
  - {name: drops_nan, inputs: ["bool[2]=1,0", "T[2]=1,nan", "T[2]=nan,2"], expect: ["[2]=1,2"],
     dtypes: [f16, bf16, f32, f64], gradient: false}
  - {name: condition_not_bool, inputs: ["i64[2]", "T[2]", "T[2]"], error: bool}
bitwise_and:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: values, inputs: ["T[1]=12", "T[1]=10"], expect: ["[1]=8"], dtypes: [u8, u16, u32, u64, i8, i16, i32, i64],
     gradient: false}
bitwise_or:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: values, inputs: ["T[1]=12", "T[1]=10"], expect: ["[1]=14"], dtypes: [u8, u16, u32, u64, i8, i16, i32, i64],
     gradient: false}
bitwise_xor:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: values, inputs: ["T[1]=12", "T[1]=10"], expect: ["[1]=6"], dtypes: [u8, u16, u32, u64, i8, i16, i32, i64],
     gradient: false}
bitwise_not:
  - {name: many, inputs: ["T[3,13]"]}
  - {name: signed, inputs: ["T[2]=0,5"], expect: ["[2]=-1,-6"], dtypes: [i8, i16, i32, i64], gradient: false}
  - {name: byte, inputs: ["T[1]=5"], expect: ["[1]=250"], dtypes: [u8], gradient: false}
  - {name: truth_table, inputs: ["T[2]=0,1"], expect: ["[2]=1,0"], dtypes: [bool], gradient: false}
shift_left:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]:0..3"]}
  - {name: counts, inputs: ["T[2]=3,1", "T[2]=2,64"], expect: ["[2]=12,0"], gradient: false}
shift_right:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]:0..3"]}
  - {name: counts, inputs: ["T[4]=-8,-8,8,8", "T[4]=1,64,64,-1"], expect: ["[4]=-4,-1,0,0"],
     dtypes: [i8, i16, i32, i64], gradient: false}
gcd:
  - {name: broadcast, inputs: ["T[3,1,5]", "T[4,1]"]}
  - {name: signs, inputs: ["T[3]=12,-12,0", "T[3]=-18,0,0"], expect: ["[3]=6,12,0"], dtypes: [i8, i16, i32, i64],
     gradient: false}
