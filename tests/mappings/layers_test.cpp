#include <gtest/gtest.h>

#include "tests/support/snippets.h"

namespace lockstep {
namespace {

TEST(MatrixProducts, MatchTorch) {
  expect_matches_torch({
      {"torch.matmul(a, b)", {"f32[4]", "f32[n=2,4,3]"}},
      {"torch.matmul(a, b)", {"i64[2,1,3,4]:-9..9", "i64[3,4,2]:-9..9"}},
      {"torch.matmul(a, b), torch.vdot(a[0], b)", {"c64[n=3,4]", "c64[4]"}},
      {"torch.linear(a, b, c), torch.linear(a[0], b)", {"f32[n=2,4]", "f32[3,4]", "f32[3]"}},
      {"torch.addmm(a, b, c, beta=0.5, alpha=-2)", {"f32[3]", "f32[n=2,4]", "f32[4,3]"}},
      {"torch.addmm(a / 0, b, c, beta=0)", {"f32[3]", "f32[2,4]", "f32[4,3]"}},
      {"torch.addbmm(a, b, c), torch.baddbmm(a, b, c, alpha=3)", {"f32[2,3]", "f32[n=3,2,4]", "f32[n=3,4,3]"}},
      {"torch.addr(a, b, c, beta=2), torch.outer(b, c)", {"i64[2,3]:-9..9", "i64[2]:-9..9", "i64[3]:-9..9"}},
      {"torch.inner(a, b), torch.linalg_vecdot(a, b[0, 0])", {"f32[n=2,4]", "f32[3,5,4]"}},
      {"torch.bilinear(a, b, c, d)", {"f32[n=2,3]", "f32[n=2,4]", "f32[5,3,4]", "f32[5]"}},
      {"torch.bilinear(a, b / c, d, None)", {"f32[12,3]", "f32[12,2]", "i64[12,2]:0..3", "f32[5,3,2]"}},
      {"torch.bilinear(a, b, c, None)", {"f32[3]", "f32[4]", "f32[5,3,4]"}},
      {"torch._grouped_mm(a, b, torch.cat([c.sort()[0], torch.tensor([a.size(0) + 6])]).to(3))",
       {"f32[n=6,8]", "f32[3,8,4]", "i64[2]:0..6"}},
      {"torch._trilinear(a, b, c, [1, 3], [0], [1, 2], [2, 3])", {"f32[n=2,3]", "f32[5,3,4]", "f32[n=2,4]"}},
      {"torch._weight_int8pack_mm(a, b, c)", {"f32[n=2,16]", "i8[8,16]:-99..99", "f32[8]"}},
  });
}

TEST(Convolutions, MatchTorch) {
  expect_matches_torch({
      {"torch.conv2d(a, b, c, [2, 1], [1, 0], [1, 2], 2)", {"f32[n=2,4,h=9,w=12]", "f32[6,2,3,2]", "f32[6]"}},
      {"torch.conv2d(a, b, None, [1, 1], 'same', [3, 1])", {"f32[2,h=6,7]", "f32[3,2,2,4]"}},
      {"torch.conv1d(a, b, c)", {"c64[2,2,6]", "c64[3,2,2]", "c64[3]"}},
      {"torch.conv_transpose2d(a, b, c, [2, 3], [1, 0], [1, 2], 2)", {"f32[1,4,h=3,4]", "f32[4,3,3,2]", "f32[6]"}},
      {"torch.conv_transpose1d(a, b / c)", {"f32[n=2,1,4]", "f32[1,8,3]", "i64[1,8,3]:0..3"}},
      {"torch.conv_tbc(a, b, c, 1)", {"f32[t=6,2,3]", "f32[2,3,4]", "f32[4]"}},
  });
}

TEST(Pooling, MatchesTorch) {
  expect_matches_torch({
      {"torch.max_pool2d_with_indices(a, [2, 3], [2, 2], [1, 1], [1, 1], True)", {"f32[1,2,h=7,w=6]"}},
      {"torch.max_pool1d(a, [2], [], [0], [2])", {"f32[3,w=11]"}},
      {"torch.avg_pool2d(a, [a.size(2), a.size(3)])", {"f32[1,2,h=5,w=6]"}},
      {"torch.avg_pool3d(a, [3], [2], [1], True, False)", {"f32[1,2,d=6,5,8]"}},
      {"torch.avg_pool2d(a, [2, 2], [1, 1], [1, 1], False, True, 3)", {"i64[1,1,4,4]:-20..20"}},
      {"torch.adaptive_avg_pool2d(a, [3, 7]), torch.adaptive_max_pool2d(a, [1, 1])", {"f32[2,h=5,w=4]"}},
      {"torch.fractional_max_pool2d(a, [3, 2], [17, 23], b)", {"f16[2,3,41,57]", "f16[2,3,2]:0..0.99"}},
      {"torch.fractional_max_pool3d(a, [2, 2, 2], [3, 4, 5], b)", {"f32[2,7,9,11]", "f32[1,2,3]:0..0.99"}},
      {"y, i = torch.max_pool2d_with_indices(a, [3], [1])\n"
       "return torch.max_pool2d_with_indices_backward(y, a, [3], [1], [0], [1], False, i)",
       {"f32[2,h=7,6]"}},
      {"torch.max_unpool2d(a, torch.arange(4).view(1, 2, 2) * 5, [4, 4])", {"f32[1,2,2]"}},
  });
}

TEST(Normalizations, MatchTorch) {
  expect_matches_torch({
      {"torch.native_layer_norm(a, [3, 4], b, None, 0.01)", {"f32[n=2,3,4]", "f32[3,4]"}},
      {"torch.layer_norm(a, [8], b, b)", {"bf16[n=2,8]", "f32[8]"}},
      {"torch.rms_norm(a * 0.001, [8])", {"f16[n=2,8]"}},
      {"torch.native_group_norm(a, b, b, a.size(0), 6, 5, 2, 0.001)", {"f32[n=2,6,5]", "f32[6]"}},
      {"torch.batch_norm(a, b, None, b, c, False, 0.1, 0.001, True)", {"f32[n=2,3,4]", "f32[3]", "f32[3]:0.5..2"}},
      {"torch.native_batch_norm(a, None, None, b, c, True, 0.3, 0.001), b, c",
       {"f32[n=2,3,4]", "f32[3]", "f32[3]:0.5..2"}},
      {"torch.instance_norm(a, None, None, b, c, True, 0.3, 0.001, True), b, c",
       {"f32[n=2,3,6]", "f32[3]", "f32[3]:0.5..2"}},
      {"torch._native_batch_norm_legit_functional(a, b, b, b, c, True, 0.3, 0.001)",
       {"f32[5,3]", "f32[3]", "f32[3]:0.5..2"}},
      {"torch.instance_norm(a[:, 1:], None, None, None, None, True, 0.1, 0.001, True)", {"f32[2,n=3,6]"}},
      {"torch._weight_norm(a, b, 0)", {"f32[3,2,4]", "f32[3,1,1]"}},
      {"torch.softmax(a, 0, 7), torch.log_softmax(a[0, 0], 0)", {"f32[n=3,4]"}},
  });
}

TEST(Attention, MatchesTorch) {
  expect_matches_torch({
      {"torch.scaled_dot_product_attention(a, b, b, is_causal=True)", {"f32[n=2,3,l=4,8]", "f32[n=2,3,s=6,8]"}},
      {"torch.scaled_dot_product_attention(a, b, b, c, scale=0.3)",
       {"f32[2,2,3,4,8]", "f32[3,2,8]", "bool[2,1,1,4,2]"}},
      {"torch.scaled_dot_product_attention(a, b, b, c)", {"f32[4,8]", "f32[6,8]", "f32[4,6]"}},
      {"torch.scaled_dot_product_attention(a, b, b, enable_gqa=True)", {"f32[2,6,4,8]", "f32[2,2,5,8]"}},
      {"torch.scaled_dot_product_attention(a, b, b, dropout_p=0.4)", {"f32[2,3,4,8]", "f32[2,3,6,8]"}},
      {"torch._scaled_dot_product_flash_attention_for_cpu(a, b, b, 0.0, True)[0]", {"f32[2,4,3,8]", "f32[2,2,5,8]"}},
      {"torch._native_multi_head_attention(a, a, a, 8, 2, b, c, b[:8], c[:8], d, True, True, 1)",
       {"f32[n=3,2,8]", "f32[24,8]:-0.3..0.3", "f32[24]", "bool[n=3,2]"}},
      {"torch._transformer_encoder_layer_fwd(a, 8, 2, b, c, b[:8], c[:8], True, True, 0.01, c[:8], c[8:16], c[16:], "
       "c[:8], b, c, b.t(), c[:8])",
       {"f32[n=2,l=5,8]", "f32[24,8]:-0.3..0.3", "f32[24]"}},
  });
}

TEST(RecurrentLayers, MatchTorch) {
  expect_matches_torch({
      {"torch.lstm(a, [b, b], [c, d, -c, -d], False, 1, 0.0, False, True, False)",
       {"f32[t=70,2,3]", "f32[2,2,4]", "f32[16,3]", "f32[16,4]:-0.4..0.4"}},
      {"torch.lstm(a, [b[:, :, :2], b], [c, c[:, :2], d], False, 1, 0.0, False, False, True)",
       {"f64[2,5,3]", "f64[1,2,4]", "f64[16,3]", "f64[2,4]"}},
      {"torch.gru(a, b, [c, -c, d, -d, -c, c, d, d], True, 2, 0.5, True, False, False)",
       {"f32[t=5,n=2,4]", "f32[2,n=2,4]", "f32[12,4]:-0.5..0.5", "f32[12]"}},
      {"torch.rnn_relu(a, torch.tensor([3, 2, 2, 1]), b, [c, c, -c, c], False, 1, 0.0, False, True)",
       {"f32[8,4]", "f32[2,3,4]", "f32[4,4]:-0.5..0.5"}},
      {"torch.lstm_cell(a, [a, -a], b, -b)", {"f32[n=2,3]", "f32[12,3]"}},
      {"torch._pack_padded_sequence(a, torch.tensor([4, 2, 1]), True)", {"f32[3,5,2]"}},
      {"torch._pad_packed_sequence(a, torch.tensor([3, 2, 1]), False, -1.0, 5)", {"f32[6,2]"}},
      {"torch.pad_sequence([a, b], True, 2.0, 'left')", {"f32[n=2,3]", "f32[m=4,3]"}},
  });
}

TEST(Embeddings, MatchTorch) {
  expect_matches_torch({
      {"torch.embedding(a, b, 1, True)", {"f32[5,3]", "i32[n=2,4]:0..5"}},
      {"torch.embedding_renorm_(a.clone(), b, 1.0, 2.0)", {"f32[9,3]", "i64[4]:0..9"}},
      {"torch.embedding_bag(a, b, torch.tensor([0, 2, 2]), False, 0, False, c)[0]",
       {"f32[5,3]", "i64[6]:0..5", "f32[6]"}},
      {"torch.embedding_bag(a, b, torch.tensor([0, 2, 6]), False, 1, False, None, True, -1)[0]",
       {"f32[3,3]", "i64[6]:0..3"}},
      {"torch.embedding_bag(a, b, torch.tensor([0, 2, 2]), False, 2)[0]", {"f32[5,3]", "i64[6]:0..5"}},
      {"torch.embedding_bag(a.log(), b, torch.tensor([0, 4, 4, 9]), False, 2, False, None, False, 1)[0]",
       {"f32[5,8]", "i64[14]:0..5"}},
  });
}

}  // namespace
}  // namespace lockstep
