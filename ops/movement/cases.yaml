reshape:
  - {name: merge, inputs: ["T[2,3,4]"], attributes: {shape: [6, 4]}}
  - {name: wrong_count, inputs: ["T[2,3]"], attributes: {shape: [7]}, error: "shape [7]"}
detach:
  - {name: same, inputs: ["T[2]=1,0"], expect: ["[2]=1,0"], gradient: false}
redirect:
  - {name: first, inputs: ["T[2]=1,0", "T[2]=0,1"], expect: ["[2]=1,0"], gradient: false}
  - {name: other_shape, inputs: ["T[2]", "T[3]"], error: "shape [2]"}
bitcast:
  - {name: bytes, inputs: ["T[3]"], attributes: {dtype: u8}, gradient: false}
  - {name: float_bits, inputs: ["T[1]=1"], attributes: {dtype: i32}, dtypes: [f32], expect: ["[1]=1065353216"]}
  - {name: odd_parts, inputs: ["T[3]"], attributes: {dtype: c64}, dtypes: [f32], error: last axis of 2}
cast:
  - {name: to_double, inputs: ["T[700]"], attributes: {dtype: f64}}
  - {name: to_half, inputs: ["T[33]"], attributes: {dtype: f16}, gradient: false}
  - {name: to_bool, inputs: ["T[3]=0,1,1"], attributes: {dtype: bool}, expect: ["[3]=0,1,1"]}
  - {name: toward_zero, inputs: ["T[2]=-1.75,2.5"], attributes: {dtype: i32}, dtypes: [f16, f32], expect: ["[2]=-1,2"]}
  - {name: wraps, inputs: ["T[2]=-1,257"], attributes: {dtype: u8}, dtypes: [i16, i64], expect: ["[2]=255,1"]}
broadcast:
  - {name: rows, inputs: ["T[2,1]=1,0"], attributes: {shape: [2, 2]}, expect: ["[2,2]=1,1,0,0"]}
  - {name: leading, inputs: ["T[3,1,5]"], attributes: {shape: [2, 3, 4, 5]}}
  - {name: scalar, inputs: ["T[]"], attributes: {shape: [70]}}
  - {name: refused, inputs: ["T[2]"], attributes: {shape: [3]}, error: cannot broadcast}
unbroadcast:
  - {name: rows, inputs: ["T[2,2]=1,2,3,4"], attributes: {shape: [2, 1]}, expect: ["[2,1]=3,7"]}
  - {name: leading, inputs: ["T[2,3,4,5]"], attributes: {shape: [3, 1, 5]}}
  - {name: from_empty, inputs: ["T[0,2]"], attributes: {shape: [1, 2]}, expect: ["[1,2]=0,0"]}
permute:
  - {name: transpose, inputs: ["T[2,2]=1,1,0,0"], attributes: {order: [1, 0]}, expect: ["[2,2]=1,0,1,0"]}
  - {name: channels_last, inputs: ["T[2,37,5,7]"], attributes: {order: [0, 2, 3, 1]}}
  - {name: heads, inputs: ["T[2,5,3,8]"], attributes: {perm: [0, 2, 1, 3]}}
  - {name: repeated, inputs: ["T[2,2]"], attributes: {order: [1, 1]}, error: more than once}
slice:
  - {name: backwards, inputs: ["T[5]=1,0,1,0,0"], attributes: {starts: [4], steps: [-2], shape: [3]}, expect: ["[3]=0,1,1"]}
  - {name: box, inputs: ["T[4,6,9]"], attributes: {starts: [1, 0, 2], steps: [1, 2, 1], shape: [2, 3, 5]}}
  - {name: empty, inputs: ["T[3]"], attributes: {starts: [3], steps: [1], shape: [0]}}
  - {name: outside, inputs: ["T[3]"], attributes: {starts: [1], steps: [2], shape: [2]}, error: out of range}
splice:
  - {name: every_other, inputs: ["T[4]=0,0,0,0", "T[2]=1,1"], attributes: {starts: [1], steps: [2]}, expect: ["[4]=0,1,0,1"]}
  - {name: box, inputs: ["T[4,6]", "T[2,3]"], attributes: {starts: [3, 1], steps: [-1, 2]}}
  - {name: empty_part, inputs: ["T[3]", "T[0]"], attributes: {starts: [3], steps: [1]}}
pad:
  - {name: shift, inputs: ["T[3]=1,0,0", "T[]=1"], attributes: {before: [1], after: [-1]}, expect: ["[3]=1,1,0"]}
  - {name: both_axes, inputs: ["T[3,5]", "T[]"], attributes: {before: [2, -1], after: [0, 3]}}
  - {name: all_cut, inputs: ["T[2]", "T[]=1"], attributes: {before: [-3], after: [3]}, expect: ["[2]=1,1"]}
  - {name: from_empty, inputs: ["T[0]", "T[]=1"], attributes: {before: [1], after: [1]}, expect: ["[2]=1,1"]}
concat:
  - {name: columns, inputs: ["T[2,1]=1,0", "T[2,1]=1,1"], attributes: {axis: -1}, expect: ["[2,2]=1,1,0,1"]}
  - {name: with_empty, inputs: ["T[2,3,4]", "T[2,0,4]", "T[2,5,4]"], attributes: {axis: 1}}
  - {name: disagree, inputs: ["T[2,3]", "T[3,3]"], attributes: {axis: 1}, error: sizes to agree}
