- op: literal
  doc: A small tensor whose elements are computed from sizes.
  inputs: []
  outputs: [y]
  attributes:
    values: {type: numbers, doc: The elements in row-major order.}
    dims: {type: ints, default: [], doc: The result's sizes.}
    dtype: {type: dtype, doc: The result's dtype.}
  dtypes: {cpu: [all]}
  gradient: zero

- op: iota
  doc: The integers from 0 up to, but without, `count`, as i64.
  inputs: []
  outputs: [y]
  attributes:
    count: {type: size, doc: How many.}
  dtypes: {cpu: [i64]}
  gradient: zero

- op: bind
  doc: >
    Gives a symbol the value of a tensor's one element. This is how sizes come to depend on data; the nodes
    after it are planned once it is known.
  inputs: [x]
  outputs: []
  attributes:
    symbol: {type: number, doc: A symbol that nothing else binds. A negative size is refused.}
  dtypes: {cpu: [real]}
  control: true
  gradient: zero

- op: check
  doc: Stops the run with an error unless a condition on sizes holds.
  inputs: []
  outputs: []
  attributes:
    condition: {type: number, doc: What must hold.}
    message: {type: text, doc: "The source model's error, or for a guard why the conversion relies on it."}
    guard: {type: bool, default: false, doc: The source would run at other sizes but this graph would be wrong.}
  dtypes: {cpu: [all]}
  control: true
  gradient: zero

- op: check_elements
  doc: Stops the run with an error unless every element is true.
  inputs: [holds]
  outputs: []
  attributes:
    message: {type: text, doc: The error.}
  dtypes: {cpu: [bool]}
  control: true
  gradient: zero

- op: if
  doc: Runs its first body where the condition's one element is true, and else its second.
  inputs: [condition]
  outputs: [results]
  dtypes: {cpu: [bool]}
  control: true
  has_bodies: true
  gradient: missing

- op: while
  doc: >
    Runs its body while the condition is true. The body takes the carried values, and gives the next
    condition and the next carried values.
  inputs: [condition, carried]
  variadic: carried
  outputs: [results]
  dtypes: {cpu: [bool]}
  control: true
  has_bodies: true
  gradient: missing
