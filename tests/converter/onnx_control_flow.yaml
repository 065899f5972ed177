# Models in ONNX's text format, each verified against ONNX Runtime at several values of its named sizes.

branch_on_data:
  opset: 17
  inputs: float[n,3] x <float zero = {0}>
  nodes: |
    total = ReduceSum<keepdims=0>(x)
    positive = Greater(total, zero)
    y = If<then_branch = t () => (a) { a = Concat<axis=0>(x, x) }, else_branch = e () => (b) { b = Neg(x) }>(positive)

dead_branch_is_not_converted:
  opset: 17
  inputs: float[n,3] x <bool yes = {1}>
  nodes: |
    y = If<then_branch = t () => (a) { a = Neg(x) },
           else_branch = e () => (b) { text = Cast<to=8>(x) b = Cast<to=1>(text) }>(yes)

loop_over_a_size:
  opset: 17
  inputs: float[n,3] x, float[3] start <int64 zero = {0}, bool yes = {1}>
  nodes: |
    sizes = Shape(x)
    count = Gather(sizes, zero)
    y, y1 = Loop<body = b (int64 i, bool go, float[3] had) => (bool on, float[3] has, float[3] out) {
      on = Identity(go)
      row = Gather(x, i)
      has = Mul(had, row)
      out = Tanh(has)
    }>(count, yes, start)

loop_until_a_condition:
  opset: 17
  inputs: float[3] x <bool yes = {1}, float limit = {50}, float step = {1.5}>
  nodes: |
    start = Abs(x)
    y, y1 = Loop<body = b (int64 i, bool go, float[3] had) => (bool on, float[3] has, int64 out) {
      more = Mul(had, step)
      has = Add(more, step)
      top = ReduceMax<keepdims=0>(has)
      on = Less(top, limit)
      out = Identity(i)
    }>("", yes, start)

carried_value_grows:
  opset: 17
  inputs: float[n,3] x <int64 zero = {0}>
  nodes: |
    sizes = Shape(x)
    count = Gather(sizes, zero)
    y = Loop<body = b (int64 i, bool go, float[?,3] had) => (bool on, float[?,3] has) {
      on = Identity(go)
      has = Concat<axis=0>(had, x)
    }>(count, "", x)

sequence_grows_in_a_loop:
  opset: 17
  inputs: float[n,3] x <int64 zero = {0}, bool yes = {1}>
  nodes: |
    sizes = Shape(x)
    count = Gather(sizes, zero)
    none = SequenceEmpty()
    all = Loop<body = b (int64 i, bool go, seq(float[3]) had) => (bool on, seq(float[3]) has) {
      on = Identity(go)
      row = Gather(x, i)
      has = SequenceInsert(had, row)
    }>(count, yes, none)
    y = ConcatFromSequence<axis=1, new_axis=1>(all)
    y1 = SequenceLength(all)
    y2 = SequenceAt(all, zero)
    y3 = SequenceLength(none)

scan_along_other_axes:
  opset: 17
  inputs: float[2] start, float[2,t] x
  nodes: |
    y, y1 = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
                 scan_output_directions=[1], body = b (float[2] had, float[2] item) => (float[2] has, float[2] out) {
      has = Sub(item, had)
      out = Relu(has)
    }>(start, x)

scan_with_a_batch:
  opset: 8
  inputs: float[3,2] start, float[3,4,2] x
  nodes: |
    y, y1 = Scan<num_scan_inputs=1, body = b (float[2] had, float[2] item) => (float[2] has, float[2] out) {
      has = Sub(item, had)
      out = Relu(has)
    }>("", start, x)

sequences:
  opset: 17
  inputs: float[n,5] x <int64 two = {2}, int64 last = {-1}>
  nodes: |
    parts = SplitToSequence<axis=1>(x, two)
    more = SequenceInsert(parts, x, last)
    fewer = SequenceErase(more, last)
    y = ConcatFromSequence<axis=1>(fewer)
    y1 = SequenceAt(parts, last)
    y2 = SequenceLength(more)
    y3 = SequenceMap<body = b (float[n,?] item) => (float[n,?] out) { out = Neg(item) }>(parts)

optionals:
  opset: 18
  inputs: float[2] x
  nodes: |
    some = Optional(x)
    y = OptionalHasElement(some)
    y1 = OptionalGetElement(some)
    y2 = OptionalHasElement()

local_functions:
  opset: 17
  inputs: float[n,3] x <float top = {0.1}>
  nodes: |
    y = local.Twice<slope=0.5>(x)
    y1 = local.Leak(x, top)
  functions:
    - |
      Leak <slope: float = 0.25> (a, most) => (c) {
        b = LeakyRelu<alpha: float = @slope>(a)
        c = Clip(b, "", most)
      }
    - |
      Twice <slope> (a) => (c) {
        b = local.Leak<slope: float = @slope>(a)
        c = local.Leak<slope: float = @slope>(b)
      }

standard_function:
  opset: 17
  inputs: float[8] x <int64 size = {8}>
  nodes: |
    window = HannWindow<periodic=0>(size)
    y = Mul(x, window)

a_split_into_any_number_of_parts:
  opset: 17
  inputs: float[n,t,3] x <int64 two = {2}, int64 last = {-1}>
  nodes: |
    pairs = SplitToSequence<axis=1>(x, two)
    y = SequenceLength(pairs)
    y1 = SequenceAt(pairs, last)
    rows = SplitToSequence<keepdims=0>(x)
    y2 = ConcatFromSequence<axis=1, new_axis=1>(rows)
    slabs = SplitToSequence<axis=-2>(x)
    y3 = ConcatFromSequence<axis=0>(slabs)
