# The operators that ONNX Runtime adds to the standard, each verified against it at several values of its named sizes.

gelus:
  opset: 17
  inputs: float[n,4] x, float[4] b
  nodes: |
    y = com.microsoft.Gelu(x)
    y1 = com.microsoft.BiasGelu(x, b)
    y2 = com.microsoft.FastGelu(x, b)
    y3 = com.microsoft.QuickGelu(x)
    y4 = com.microsoft.QuickGelu<alpha=1.0>(x)

fused_conv:
  opset: 17
  inputs: float[n,2,h,5] x, float[2,2,3,3] w, float[2] b
  nodes: |
    y = com.microsoft.FusedConv<activation="Relu", pads=[1,1,1,1]>(x, w, b, x)
    y1 = com.microsoft.FusedConv<activation="Clip", activation_params=[0.0,0.5], auto_pad="SAME_UPPER">(x, w)
    y2 = com.microsoft.FusedConv<activation="HardSigmoid", activation_params=[0.1,0.4], pads=[1,0,1,0]>(x, w, b)

fused_products:
  opset: 17
  inputs: float[n,3] x, float[4,3] w, float[4] c, float[3,n,2] p, float[n,3,5] q
  nodes: |
    y = com.microsoft.FusedGemm<activation="LeakyRelu", activation_alpha=0.2, transB=1, beta=2.0>(x, w, c)
    y1 = com.microsoft.FusedGemm<activation="Selu", activation_alpha=0.2, activation_gamma=3.0, transB=1>(x, w)
    y2 = com.microsoft.FusedMatMul<alpha=0.5, transB=1>(x, w)
    y3 = com.microsoft.FusedMatMul<transA=1, transBatchA=1>(p, q)

norms:
  opset: 11
  inputs: float[n,t,6] x, float[t,6] skip, float[6] g, float[6] b, float[6] c
  nodes: |
    y = LayerNormalization(x, g, b)
    y1, y2 = SimplifiedLayerNormalization<epsilon=0.1>(x, g)
    y3, "", "", y4 = com.microsoft.SkipLayerNormalization(x, skip, g, b, c)
    y5 = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, skip, g, c)

embeddings:
  opset: 17
  inputs: int32[n,5] ids, int32[n,5] parts, int32[n,5] mask, float[2,4] w, float[8,4] p, float[2,4] s, float[4] g, float[4] b
  nodes: |
    y, y1, y2 = com.microsoft.EmbedLayerNormalization(ids, parts, w, p, s, g, b, mask)
    y3, y4 = com.microsoft.EmbedLayerNormalization<epsilon=0.1>(ids, "", w, p, "", g, b, "", parts)

quantized_embeddings:
  opset: 17
  inputs: >
    int32[n,3] ids, int32[n,3] mask <uint8[2,2] w = {3,200,90,17}, uint8[3,2] p = {0,255,9,40,130,60},
    uint8[2] g = {30,220}, uint8[2] b = {99,1}, float s = {0.02}, float t = {0.01}, uint8 z = {100}, uint8 u = {7}>
  nodes: |
    y, y1 = com.microsoft.QEmbedLayerNormalization<epsilon=0.5>(ids, "", w, p, "", g, b, mask, s, t, "", t, s, z, u, "", z, u)

attention:
  opset: 17
  inputs: >
    float[2,t,3] x, float[3,12] w, float[12] b, int32[2,t] mask, int32[2,t,t] square, float[1,2,t,t] bias,
    float[2,2,2,p,2] past <int32[2] ends = {3,1}, int32[4] bounds = {4,9,1,0}>
  nodes: |
    y = com.microsoft.Attention<num_heads=2, mask_filter_value=-5.0>(x, w, b, mask, "", bias)
    y1 = com.microsoft.Attention<num_heads=2, mask_filter_value=-5.0, scale=0.3>(x, w, b, square)
    y2 = com.microsoft.Attention<num_heads=1, qkv_hidden_sizes=[3,3,6]>(x, w, b, ends)
    y3 = com.microsoft.Attention<num_heads=2, mask_filter_value=-5.0>(x, w, b, bounds)
    y4, y5 = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, w, b, "", past)

multi_head_attention:
  opset: 17
  inputs: float[n,t,4] q, float[n,l,4] k, float[n,l,6] v, float[14] b, int32[n,l] mask, float[n,2,p,2] pk, float[n,2,p,2] pv
  nodes: |
    y = com.microsoft.MultiHeadAttention<num_heads=2, mask_filter_value=-5.0>(q, k, v, b, mask)
    y1 = com.microsoft.MultiHeadAttention<num_heads=2>(q, pk, pv)
    y2, y3, y4 = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, q, q, "", "", "", pk, pv)

rotary_embedding:
  opset: 17
  inputs: float[n,3,16] x, float[n,2,3,8] heads, int64[n,3] places, float[9,4] c, float[9,4] s, float[9,2] d <int64[1] first = {5}>
  nodes: |
    y = com.microsoft.RotaryEmbedding(x, first, c, s)
    y1 = com.microsoft.RotaryEmbedding<interleaved=1>(heads, places, c, s)
    y2 = com.microsoft.RotaryEmbedding<num_heads=2, rotary_embedding_dim=4>(x, places, d, d)

group_query_attention_on_a_prompt:
  opset: 17
  inputs: float[2,4,64] packed, float[9,8] c, float[9,8] s <int32[2] last = {3,3}, int32 total = {4}>
  nodes: |
    y, y1, y2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1, local_window_size=2>(
      packed, "", "", "", "", last, total, c, s)

group_query_attention_with_pasts_of_two_lengths:
  opset: 17
  inputs: >
    float[2,1,32] q, float[2,1,16] k, float[2,1,16] v, float[2,1,5,16] pk, float[2,1,5,16] pv, float[9,8] c,
    float[9,8] s <int32[2] last = {2,5}, int32 total = {6}>
  nodes: |
    y, y1, y2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1, softcap=2.0>(
      q, k, v, pk, pv, last, total, c, s)

packed_weights:
  opset: 17
  inputs: >
    float[n,40] x, float[2,3,8] w, float[6] s, float[2] b, float[2,16] table, float[2,2] t, int64[n] rows
    <float step = {0.01}, uint8 z = {128}, uint8[4] zeros = {33,5,250,9}, uint8[2,1] pairs = {33,250}>
  nodes: |
    q = QuantizeLinear(w, step, z)
    y = com.microsoft.MatMulNBits<K=40, N=2, bits=4, block_size=16>(x, q, s)
    y1 = com.microsoft.MatMulNBits<K=40, N=2, bits=4, block_size=16>(x, q, s, zeros, "", b)
    packed = QuantizeLinear(table, step, z)
    y2 = com.microsoft.GatherBlockQuantized<block_size=16>(packed, rows, t, pairs)

packed_weights_that_allow_rounding:
  opset: 17
  inputs: float[n,16] x <uint8[1,1,8] w = {1,250,77,130,19,200,64,33}, float[1] s = {0.1}>
  nodes: y = com.microsoft.MatMulNBits<K=16, N=1, bits=4, block_size=16, accuracy_level=4>(x, w, s)

quantized_arithmetic:
  opset: 17
  inputs: >
    float[n,3,6,6] a, float[n,3,6,6] b, bool[n,3,6,6] c
    <float s = {0.021}, float t = {0.033}, float fine = {0.00390625}, uint8 z = {120}, uint8 u = {90}, uint8 o = {0}>
  nodes: |
    p = com.microsoft.QuantizeLinear(a, s, z)
    q = QuantizeLinear(b, t, u)
    y = com.microsoft.QLinearAdd(p, s, z, q, t, u, t, z)
    y1 = com.microsoft.QLinearMul(p, s, z, q, t, u, s, u)
    y2 = com.microsoft.QLinearSigmoid(p, s, z, fine, o)
    y3 = com.microsoft.QLinearLeakyRelu<alpha=0.2>(p, s, z, t, u)
    y4 = com.microsoft.QLinearSoftmax<opset=13, axis=1>(p, s, z, fine, o)
    y5 = com.microsoft.QLinearAveragePool<kernel_shape=[3,3], pads=[1,1,0,0]>(p, s, z, fine, u)
    y6 = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(p, s, z, fine, u)
    y7 = com.microsoft.QLinearConcat<axis=1>(t, z, p, s, z, q, t, u)
    y8 = com.microsoft.QLinearWhere(c, p, s, z, q, t, u, t, z)
    y9 = com.microsoft.DequantizeLinear(p, s, z)

quantized_products:
  opset: 17
  inputs: >
    float[n,2] x, float[n,t,2] tokens, float[3] b <int8[2,3] w = {127,-128,40,127,-128,-7}, float[3] ws = {0.01,0.02,0.03},
    int8[3] wz = {0,3,-2}, int32[3] c = {500,-9,70}, float s = {0.021}, uint8 z = {120}, int8 o = {0}>
  nodes: |
    q = QuantizeLinear(x, s, z)
    y = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz, b)
    y1 = com.microsoft.MatMulIntegerToFloat(q, w, s, ws, z)
    y2 = com.microsoft.QGemm<alpha=0.7>(q, s, z, w, ws, wz, c)
    y3 = com.microsoft.QGemm(q, s, z, w, ws, wz, c, s, z)
    steps = QuantizeLinear(tokens, s, z)
    y4 = com.microsoft.QAttention<num_heads=1>(steps, w, b, s, s, "", z, o)

quantized_lstm:
  opset: 17
  inputs: >
    float[t,1,2] x, float[2,8] b <int8[2,2,4] w = {90,-20,7,127,-128,3,55,-70,1,64,-33,100,-5,28,-99,12},
    int8[2,1,4] r = {-60,110,35,-8,77,-41,126,19}, float[2] s = {0.01,0.02}, int8[2] z = {0,0}>
  nodes: |
    y, y1, y2 = com.microsoft.DynamicQuantizeLSTM<hidden_size=1, direction="bidirectional">(
      x, w, r, b, "", "", "", "", s, z, s, z)

retired_operators:
  opset: 8
  inputs: float[n,2,3,4] x <int64[1] first = {1}, int64[1] last = {3}>
  nodes: |
    y = ImageScaler<scale=0.5, bias=[1.0,-2.0]>(x)
    y1 = Affine<alpha=2.0, beta=3.0>(x)
    y2 = DynamicSlice(x, first, last, last)
    y3 = ThresholdedRelu<alpha=0.5>(x)

half_attention_with_every_key_masked:
  opset: 17
  inputs: float16[1,t,4] x, float16[4,12] w, float16[12] b <int32[1] ends = {0}>
  nodes: y = com.microsoft.Attention<num_heads=2, mask_filter_value=-3.4e38>(x, w, b, ends)
