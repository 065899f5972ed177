triangular_solve:
  - {name: lower, inputs: ["T[2,2]=2,9,1,4", "T[2,1]=2,9"], expect: ["[2,1]=1,2"]}
  - {name: upper, inputs: ["T[2,3,3]:1..2", "T[2,3,4]"], attributes: {upper: true}}
  - {name: unit, inputs: ["T[3,3]", "T[3,2]"], attributes: {unit_diagonal: true}}
  - {name: not_square, inputs: ["T[2,3]", "T[2,1]"], error: square}
lu:
  - {name: swaps, inputs: ["T[2,2]=1,3,2,4"], expect: ["[2,2]=2,4,0.5,1", "[2]=1,1"]}
  - {name: wide, inputs: ["T[2,3,5]"]}
  - {name: tall, inputs: ["T[5,3]"]}
  - {name: singular, inputs: ["T[2,2]=0,1,0,2"], expect: ["[2,2]=0,1,0,2", "[2]=0,1"], gradient: false}
pivot_order:
  - {name: chain, inputs: ["T[2]=2,2"], attributes: {rows: 3}, expect: ["[3]=2,0,1"]}
  - {name: outside, inputs: ["T[1]=3"], attributes: {rows: 3}, error: out of range}
cholesky:
  - {name: definite, inputs: ["T[3,3]=4,2,0,2,10,3,0,3,5"], expect: ["[3,3]=2,0,0,1,3,0,0,1,2", "[]=0"]}
  - {name: indefinite, inputs: ["T[2,2]=1,2,2,1"], expect: ["[2,2]=1,0,2,-3", "[]=2"], gradient: false}
qr:
  - {name: column, inputs: ["T[2,1]=3,4"], expect: ["[2,1]=-0.6,-0.8", "[1,1]=-5"]}
  - {name: tall, inputs: ["T[2,5,3]"]}
  - {name: wide, inputs: ["T[3,5]"], attributes: {complete: true}}
eigh:
  - {name: values, inputs: ["T[2,2]=2,1,1,2"], expect: ["[2]=1,3"], gradient: false}
  - {name: batch, inputs: ["T[2,4,4]"]}
svd:
  - {name: tall, inputs: ["T[2,5,3]"]}
  - {name: wide, inputs: ["T[2,4]"]}
  - {name: complete, inputs: ["T[0,2]"], attributes: {complete: true}, expect: ["[0,0]=", "[0]=", "[2,2]=1,0,0,1"], gradient: false}
  - {name: not_finite, inputs: ["T[1,1]=nan"], error: finite}
pinv:
  - {name: rank_one, inputs: ["T[2,2]=1,1,1,1", "T[]=0.001"], expect: ["[2,2]=0.25,0.25,0.25,0.25"]}
  - {name: tall, inputs: ["T[2,4,2]", "T[2]=0.001,0.001"]}
  - {name: wide, inputs: ["T[2,4]", "T[]=0.001"]}
matrix_exp:
  - {name: rotation, inputs: ["T[2,2]=0,-10,10,0"], expect: ["[2,2]=-0.839072,0.544021,-0.544021,-0.839072"]}
  - {name: batch, inputs: ["T[2,3,3]"]}
