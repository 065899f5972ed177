#include "tests/support/snippets.h"

namespace lockstep {
namespace {

TEST(JoiningMappings, MatchTorch) {
  expect_matches_torch({
      {"torch.cat([a, b, torch.zeros(0)], -1)", {"f32[n=2,3]", "i64[n,m=4]"}},
      {"torch.stack([a, a * 2], 1), torch.vstack([a[0], a]), torch.dstack([a, a])", {"f32[n=2,3]"}},
      {"torch.column_stack([a[:, 0], a]), torch.hstack([a[0], a[0]])", {"f32[n=2,3]"}},
      {"torch.block_diag(a, b, a)", {"f32[n=2,3]", "f32[m=4]"}},
      {"torch.meshgrid([a, b], indexing='xy'), torch.cartesian_prod(a, b)", {"f32[n=2]", "f32[m=3]"}},
      {"torch.combinations(a, 3, True)", {"f32[n=4]"}},
  });
}

TEST(RearrangingMappings, MatchTorch) {
  expect_matches_torch({
      {"torch.flip(a, [0, -1]), torch.rot90(a, -1, [2, 0])", {"f32[n=2,3,m=4]"}},
      {"torch.roll(a, [-7, 2], [0, 1]), torch.roll(a, 5)", {"f32[n=3,m=4]"}},
      {"a.repeat([2, 1, a.size(0)]), torch.tile(a, [3])", {"f32[n=2,3]"}},
      {"torch.repeat_interleave(a, 2, 1), torch.repeat_interleave(a, b, 0)", {"f32[n=3,2]", "i64[n]:1..4"}},
      {"torch.constant_pad_nd(a, [2, -1, 0, a.size(0)], 1.5)", {"f32[n=2,3]"}},
      {"torch.tril(a, -1), torch.triu(a, a.size(1) - a.size(2))", {"f32[2,n=3,m=5]"}},
      {"torch.diag(a[0], -2), torch.diag(a, -1), torch.diag_embed(a, 1, 2, 0)", {"f32[4,m=3]"}},
      {"a.clone().fill_diagonal_(7, True)", {"f32[n=8,3]"}},
  });
}

TEST(IndexingMappings, MatchTorch) {
  expect_matches_torch({
      {"a[:, b, :, c], a[:, b, c]", {"f32[n=2,4,3,5]", "i64[m=3,1]:-4..4", "i64[2]:-3..3"}},
      {"a[a[:, :, 0] > -1], torch.masked_select(a, a[0] > -1)", {"f32[n=3,4,2]"}},
      {"y = a.clone()\ny[y > 0] = 0.5\nreturn y", {"f32[n=3,4]"}},
      {"torch.index_put(a, [b], c, True)", {"f32[3,n=2]", "i64[9]:-3..3", "f32[n]"}},
      {"torch.masked_scatter(a, a > 0, b)", {"f32[n=3,4]", "f32[n,5]"}},
      {"torch.take(a, b), torch.put(a, b, b.float(), True)", {"f32[3,4]", "i64[n=7]:-12..12"}},
      {"torch.nonzero(a > -1), torch.where(a > -1), torch.nonzero_static(a > 0, size=9, fill_value=7)", {"f32[n=3,4]"}},
  });
}

TEST(ScatteringMappings, MatchTorch) {
  const std::vector<std::string> inputs = {"f32[4,5]", "i64[n=6,3]:0..4", "f32[n,4]"};
  expect_matches_torch({
      {"torch.gather(a, 0, b), torch.scatter(a, 0, b, 2.5), torch.scatter_add(a, 0, b, c)", inputs},
      {"torch.scatter_reduce(a, 0, b, c, 'mean', include_self=False)", inputs},
      {"torch.scatter_reduce(a, 0, b, c, 'amin', include_self=False), torch.scatter_reduce(a, 0, b, c, 'prod')",
       inputs},
      {"torch.index_add(a[:, :4], 0, b[:, 0], c, alpha=-2), torch.index_fill(a, 1, b[0] - 2, 9.0)", inputs},
      {"torch.index_reduce(a[:, :4], 0, b[:, 0], c, 'amax'), torch.take_along_dim(a, b[:, :1], 0)", inputs},
      {"torch.segment_reduce(a, 'mean', lengths=torch.tensor([2, 0, 3]), initial=1.0)", {"f32[5,n=2]"}},
  });
}

}  // namespace
}  // namespace lockstep
