# Models in ONNX's text format, each compared with ONNX Runtime at several values of its named sizes.

# What old opsets meant.

softmax_flattens:
  opset: 11
  inputs: float[n,3,4] x
  nodes: |
    y = Softmax(x)
    y1 = LogSoftmax<axis=0>(x)
    y2 = Hardmax<axis=-2>(x)

softmax_takes_one_axis:
  opset: 13
  inputs: float[n,3,4] x
  nodes: |
    y = Softmax(x)
    y1 = LogSoftmax<axis=0>(x)
    y2 = Hardmax<axis=1>(x)

axes_as_attributes:
  opset: 11
  inputs: float[n,1,4] x
  nodes: |
    y = Squeeze<axes=[-2]>(x)
    y1 = Unsqueeze<axes=[3,0]>(x)
    y2 = ReduceSum<axes=[0,2], keepdims=0>(x)
    y3 = ReduceLogSumExp<axes=[2]>(x)
    y4 = ReduceL2(x)
    y5, y6 = Split<axis=2, split=[1,3]>(x)

bounds_as_attributes:
  opset: 9
  inputs: float[n,6] x
  nodes: |
    y = Slice<starts=[-4], ends=[100], axes=[1]>(x)
    y1 = Clip<min=-0.5>(x)
    y2, y3 = TopK<k=2>(x)
    y4 = Pad<pads=[0,1,2,0], value=1.5>(x)
    y5 = Pad<pads=[0,2,0,3], mode="reflect">(x)

upsample_7:
  opset: 7
  inputs: float[n,4,h,w] x
  nodes: |
    y = Upsample<scales=[1.0,1.0,2.0,3.0]>(x)
    y1 = Upsample<scales=[1.0,1.0,2.0,1.5], mode="linear">(x)

resize_10:
  opset: 10
  inputs: float[n,4,10,w] x <float[4] s = {1,1,0.7,2.5}>
  nodes: |
    y = Resize(x, s)
    y1 = Resize<mode="linear">(x, s)

resize_11_with_empty_inputs:
  opset: 11
  inputs: float[n,4,h,w] x <float[0] none = {}, int64[2] sides = {5,9}, int64[1] from = {0}, int64[1] to = {2}>
  nodes: |
    all = Shape(x)
    kept = Slice(all, from, to)
    sizes = Concat<axis=0>(kept, sides)
    y = Resize<mode="cubic">(x, none, none, sizes)
    y1 = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, none, none, sizes)

resize_18_aligns_whole_sizes:
  opset: 18
  inputs: float[n,2,5,7] x <float[4] s = {1,1,0.5,1.5}>
  nodes: y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", s)

batch_norm_per_element:
  opset: 7
  inputs: float[n,2,3] x, float[2,3] s, float[2,3] b
  nodes: |
    v = Abs(s)
    y = BatchNormalization<spatial=0>(x, s, b, b, v)

regions_10:
  opset: 10
  inputs: float[1,2,8,8] x <float[2,4] r = {0,0,5,6, 2,1,2.5,7}, int64[2] i = {0,0}, float[1,5] c = {0,1,1,6,5}>
  nodes: |
    y = RoiAlign<output_height=2, output_width=3>(x, r, i)
    y1 = MaxRoiPool<pooled_shape=[2,2]>(x, c)

scatter_9:
  opset: 9
  inputs: float[3,3] x, float[1,2] u <int64[1,2] i = {2,0}>
  nodes: y = Scatter(x, i, u)

# Dynamic sizes.

slices:
  opset: 13
  inputs: >
    float[n,t] x <int64[1] one = {1}, int64[1] last = {-1}, int64[1] back = {-2},
    int64[1] end = {9223372036854775807}, int64[1] front = {-9223372036854775807}>
  nodes: |
    y = Slice(x, one, end, one)
    y1 = Slice(x, last, front, one, back)
    y2 = Slice(x, back, last, last)
    y3 = Slice(x, front, back, one)
    y4 = Slice(x, end, one, one, last)

reshapes:
  opset: 14
  inputs: float[n,t,6] x <int64[4] s = {0,0,-1,2}, int64[3] r = {2,1,3}, int64[4] e = {3,1,1,1}>
  nodes: |
    y = Reshape(x, s)
    y1 = Flatten<axis=-1>(x)
    y2 = Flatten<axis=3>(x)
    y3 = Tile(x, r)
    y4 = Expand(x, e)

padding:
  opset: 19
  inputs: float[n,t] x <int64[4] p = {0,2,1,3}, int64[4] q = {1,0,0,1}>
  nodes: |
    y = Pad<mode="edge">(x, p)
    y1 = Pad<mode="wrap">(x, q)
    y2 = Pad(x, p)
    y3 = Trilu<upper=0>(x)
    y4 = EyeLike<k=1>(x)

same_padding:
  opset: 19
  inputs: float[n,4,h,w] x, float[4,2,3,2] k
  nodes: |
    y = Conv<auto_pad="SAME_UPPER", strides=[2,3], group=2>(x, k)
    y1 = Conv<auto_pad="SAME_LOWER", group=2>(x, k)
    y2 = AveragePool<auto_pad="SAME_LOWER", kernel_shape=[3,2], strides=[2,2]>(x)
    y3 = ConvTranspose<auto_pad="SAME_UPPER", strides=[2,2]>(x, k)
    y4 = ConvTranspose<pads=[1,0,0,1], output_padding=[1,0], strides=[2,1]>(x, k)

pooling:
  opset: 19
  inputs: float[n,4,h,w] x
  nodes: |
    y, y1 = MaxPool<kernel_shape=[3,2], pads=[1,1,1,0], ceil_mode=1, strides=[2,2]>(x)
    unused, y2 = MaxPool<kernel_shape=[1,2], pads=[0,1,0,1], storage_order=1>(x)
    y3 = GlobalLpPool<p=3>(x)
    y4 = LRN<size=3, alpha=0.5>(x)
    y5 = LpNormalization<axis=1, p=1>(x)

gathers:
  opset: 16
  inputs: >
    float[n,5,3] x <int64[2,2] i = {0,-1,3,3}, int64 last = {-1}, int64[1,2] place = {-1,2}, float[1,3] u = {7,8,9}>
  nodes: |
    y = Gather<axis=1>(x, i)
    y1 = Gather(x, last)
    y2 = GatherND(x, place)
    y3 = ScatterND<reduction="mul">(x, place, u)

sizes_from_data:
  opset: 16
  inputs: float[n,t] x <float three = {3}, int64 one = {1}>
  nodes: |
    spread = Mul(x, three)
    i = Cast<to=7>(spread)
    y = NonZero(i)
    y1, y2, y3, y4 = Unique<sorted=0>(i)
    most = ReduceMax<keepdims=0>(i)
    y5 = Range(one, most, one)
    count = Shape(y1)
    y6 = ConstantOfShape(count)

suppression:
  opset: 11
  inputs: float[2,t,4] b, float[2,3,t] s <int64[1] most = {4}, float[1] overlap = {0.1}, float[1] least = {-0.5}>
  nodes: |
    y = NonMaxSuppression(b, s, most, overlap, least)
    y1 = NonMaxSuppression<center_point_box=1>(b, s, most, overlap)

integers:
  opset: 18
  inputs: float[n,t] x <float nine = {9}, int64[1] axes = {1}, int64 d = {-3}, float half = {0.5}>
  nodes: |
    spread = Mul(x, nine)
    i = Cast<to=7>(spread)
    y = Div(i, d)
    y1 = Mod(i, d)
    y2 = Mod<fmod=1>(i, d)
    y3 = ReduceMean(i, axes)
    magnitude = Abs(i)
    y4 = Pow(magnitude, half)

# Recurrent layers.

lstm:
  opset: 14
  inputs: >
    float[5,3,4] x, float[2,8,4] w, float[2,8,2] r, float[2,16] b, float[2,3,2] h, float[2,6] p
    <int32[3] lengths = {5,2,3}>
  nodes: y, y1, y2 = LSTM<hidden_size=2, direction="bidirectional">(x, w, r, b, lengths, h, h, p)

gru:
  opset: 14
  inputs: float[n,3,4] x, float[1,6,4] w, float[1,6,2] r, float[1,12] b
  nodes: |
    y, y1 = GRU<hidden_size=2, linear_before_reset=1, direction="reverse">(x, w, r, b)
    y2 = GRU<hidden_size=2, activations=["HardSigmoid","LeakyRelu"], activation_alpha=[0.3,0.2],
             activation_beta=[0.4]>(x, w, r, b)

rnn:
  opset: 7
  inputs: float[n,3,4] x, float[1,2,4] w, float[1,2,2] r
  nodes: y, y1 = RNN<hidden_size=2, activations=["Relu"], clip=0.7>(x, w, r)

# Quantization.

dynamic_quantization:
  opset: 13
  inputs: float[n,20] x, float[20,3] w <float[3] s = {0.01,0.02,0.03}, uint8[3] z = {100,120,128}>
  nodes: |
    a, y1, a_zero = DynamicQuantizeLinear(x)
    b = QuantizeLinear(w, s, z)
    y = MatMulInteger(a, b, a_zero, z)

integer_convolution:
  opset: 13
  inputs: >
    float[n,4,6,6] x, float[2,4,3,3] w <float s = {0.0625}, uint8 z = {127},
    float[2] k_scale = {0.03125,0.015625}, uint8[2] k_zero = {9,9}, int32[2] b = {50,-70}>
  nodes: |
    a = QuantizeLinear(x, s, z)
    k = QuantizeLinear<axis=0>(w, k_scale, k_zero)
    y = QLinearConv<pads=[1,1,1,1]>(a, s, z, k, k_scale, k_zero, s, z, b)
    y1 = ConvInteger(a, k, z)

unpooling_restores_odd_sizes:
  opset: 17
  inputs: float[n,2,7,5] x
  nodes: |
    pooled, places = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
    sizes = Shape(x)
    y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(pooled, places, sizes)

a_sequence_of_no_steps_ends_in_zeros:
  opset: 14
  inputs: float[3,2,2] x, float[1,6,2] w, float[1,6,2] r, float[1,2,2] h <int32[2] lengths = {0,2}>
  nodes: y, y1 = GRU<hidden_size=2>(x, w, r, "", lengths, h)

each_half_value_is_rounded:
  opset: 17
  inputs: float16[n,40] x <float offset = {500}>
  nodes: |
    half = Cast<to=10>(offset)
    far = Add(x, half)
    y = Sub(far, half)
