# Models in ONNX's text format that draw random numbers.

distributions:
  opset: 17
  inputs: float[n,8] x
  nodes: |
    a = RandomNormalLike<mean=1.0, scale=2.0>(x)
    b = RandomUniform<shape=[8], low=-1.0>()
    y = Mul(a, b)
    y1 = Multinomial<sample_size=5>(x)
    chance = Sigmoid(x)
    y2 = Bernoulli<dtype=7>(chance)

dropout:
  opset: 17
  inputs: float[n,32] x <float ratio = {0.3}, bool training = {1}>
  nodes: |
    y = Dropout(x, ratio, training)
    y1, y2 = Dropout(x, "", training)

in_a_loop:
  opset: 17
  inputs: float[n,8] x <int64 rounds = {3}>
  nodes: |
    y = Loop<body = b (int64 i, bool go, float[n,8] had) => (bool on, float[n,8] has) {
      on = Identity(go)
      noise = RandomNormalLike(had)
      has = Mul(had, noise)
    }>(rounds, "", x)

in_a_function:
  opset: 17
  inputs: float[n,8] x
  nodes: |
    a = local.Noisy(x)
    y = local.Noisy(a)
  functions: ["Noisy (a) => (b) { noise = RandomUniformLike(a) b = Div(a, noise) }"]
