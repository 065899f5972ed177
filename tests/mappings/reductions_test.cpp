#include <gtest/gtest.h>

#include "tests/support/snippets.h"

namespace lockstep {
namespace {

const std::string kFloats = "f32[n=4,m=5,6]";
const std::string kTies = "i64[n=6,9]:-2..3";
/// The quotient of these two holds infinities, NaN and many ties.
const std::vector<std::string> kQuotient = {"i64[12,7]:-2..3", "i64[12,7]:-2..3"};

TEST(Reductions, TakeAnyAxesAndDtype) {
  expect_matches_torch({
      {"(a.sum(), a.sum([0, -1], True), a.mean(1, dtype=7), a.prod(1), a.amax([1, 2]))", {kFloats}},
      {"(a.sum(0), a.prod(), a.sum(dtype=11), a.cumsum(1), a.any(0), a.all(), a.count_nonzero(1))", {"u8[4,5]:0..3"}},
      {"(a.sum(0), a.max(-1, True), a.argmin(0), a.cumsum(0), a.sort(), a.median(0), a.logsumexp(0))", {"f32[]"}},
      {"(a.sum(1), a.prod(1), a.all(1), a.any(1), a.logsumexp(1).exp(), a.amax(0), a.norm(2, [1]))", {"f32[3,0]"}},
      {"(a.sum_to_size([a.size(1), 1]), a.argmax(), a.aminmax(dim=1), a.logsumexp([0, 2]))", {kFloats}},
      {"(a.mean(), a.var(), torch.linalg_vector_norm(a * 100))", {"f16[70000]"}},
  });
}

TEST(Reductions, FollowPyTorchAtTiesAndNaN) {
  expect_matches_torch({
      {"((a / b).max(1), (a / b).min(0), (a / b).argmax(1), (a / b).cummax(1), (a / b).cummin(0))", kQuotient},
      {"((a / b).nansum(1), (a / b).nanmean(0), (a / b).logsumexp(1), (a / b).logcumsumexp(1))", kQuotient},
      {"torch.einsum('ij,ij->i', [(a / b)[:, :1], a * 1.0])", kQuotient},
      {"(torch.trapezoid(a / b), torch.gradient(a / b), torch.cdist(a / b, a * 1.0, 0.0))", kQuotient},
      {"(torch.multi_margin_loss(a / b, b[:, 0] + 2, 1, 1, None, 0), (a[0, 0] > 0).sum_to_size(a[0, 0].size()))",
       kQuotient},
  });
}

TEST(Statistics, TakeCorrectionsAndOrders) {
  expect_matches_torch({
      {"(a.var(), a.std(1, False), torch.var_mean(a, [0, 2], correction=1.5, keepdim=True))", {kFloats}},
      {"(a + 1e4).var(1)", {"f64[3,9]"}},
      {"[torch.linalg_vector_norm(a.relu(), p, [1]) for p in [0.0, 1.0, 2.0, 0.5, 3.0, -2.0, float('inf')]]",
       {kFloats}},
      {"(a.renorm(2, 1, 4.0), torch.norm_except_dim(a, 2, 0), torch.norm_except_dim(a, 1, -1))", {kFloats}},
      {"(a.cov(), a.cov(correction=2, fweights=b, aweights=a[0].abs()), a.corrcoef())", {"f32[3,9]", "i64[9]:1..4"}},
  });
}

TEST(Sorting, IsStableAndPutsNaNLast) {
  expect_matches_torch({
      {"(a.sort(stable=True, dim=0, descending=True), a.msort(), a.mode(1), a.median(1), a.median())", {kTies}},
      {"(a.topk(2, 1, False), a.kthvalue(2, 0, True), a.argsort(-1))", {kFloats}},
      {"((a / b).sort(stable=True), (a / b).median(1), (a / b).nanmedian(1)[0], (a / b).nanmedian())", kQuotient},
      {"[a.quantile(b, 1, interpolation=way) for way in ['linear', 'lower', 'higher', 'nearest', 'midpoint']]",
       {kFloats, "f32[3]:0..1"}},
      {"(a.log().nanquantile(0.3, 2, True), a.log().quantile(0.5, 0), a.quantile(0.9))", {kFloats}},
      {"(torch.searchsorted(a.sort()[0], b, right=True), torch.bucketize(a / b, a[0].sort()[0] * 1.0))", kQuotient},
      {"(torch.isin(a / b, b[0] / a[0]), torch.isin(a, 1, invert=True))", kQuotient},
  });
}

TEST(Counting, GivesSizesThatDependOnData) {
  expect_matches_torch({
      {"(torch._unique2(a, True, True, True), torch.unique_consecutive(a, True, True))", {kTies}},
      {"(torch.unique_dim(a, 0, True, True, True), torch.unique_consecutive(a, True, True, 0))", {"i64[n=9,2]"}},
      {"(a.bincount(), a.bincount(b, 12), torch.one_hot(a), torch.one_hot(a, 9))", {"i64[20]:0..7", "f32[20]"}},
      {"(a.histc(7), a.histc(4, -1, 1), a.histogram(5, weight=a.abs(), density=True))", {kFloats}},
      {"torch.histogramdd(a, [3, 2], [-1.0, 1.0, 0.0, 2.0])", {"f64[40,2]"}},
  });
}

TEST(Calculus, HandlesUnevenSteps) {
  expect_matches_torch({
      {"(a.diff(2, 1, a, a), (a > 0).diff(), torch.trapezoid(a, dx=2), torch.cumulative_trapezoid(a, b))",
       {kFloats, "f32[6]"}},
      {"(torch.gradient(a), torch.gradient(a, spacing=[b.cumsum(0)], dim=[1], edge_order=2))",
       {"f64[3,6]", "f64[6]:1..2"}},
  });
}

TEST(Creation, FollowsDynamicSizes) {
  expect_matches_torch({
      {"(torch.arange(a.size(0)), torch.arange(1, a.size(1), 0.3), torch.arange(a.size(0), -1, -2))", {kFloats}},
      {"(torch.linspace(-1, 2, a.size(0)), torch.logspace(0, 3, a.size(1), 2.0), torch.eye(a.size(0), 3))", {kFloats}},
      {"(torch.linspace(-4.5, 9, 7, dtype=4), torch.linspace(2, 3, 1), a)", {kFloats}},
      {"(torch.full([a.size(0)], 2.5), a.new_ones([2]), torch.full_like(a, 3, dtype=1))", {kFloats}},
      {"(torch.hann_window(a.size(0)), torch.hamming_window(1), torch.kaiser_window(a.size(1), False, 3.0))",
       {kFloats}},
      {"(torch.blackman_window(a.size(0), dtype=7) + 1, torch.bartlett_window(a.size(1)))", {kFloats}},
  });
}

TEST(RandomOperators, MakeTheDrawsThatPyTorchMakes) {
  expect_matches_torch({
      {"(torch.rand_like(a), torch.randn([a.size(0), 3]), torch.randint(2, 9, [7]), torch.randperm(a.size(1)))",
       {kFloats}},
      {"(torch.normal(a, 2.0), torch.normal(1.0, a.abs()), a.clone().uniform_(-1.0, 2.0), a.clone().random_(5))",
       {kFloats}},
      {"(a.clone().exponential_(2.0), a.clone().cauchy_(), a.clone().log_normal_(), a.clone().geometric_(0.3))",
       {kFloats}},
      {"(a.bernoulli(), a.poisson(), a.multinomial(1), a.multinomial(3), a.multinomial(9, True))", {"f32[4,5]:0.1..1"}},
      {"(torch.dropout(a, 0.3, True), torch.feature_dropout(a, 0.3, True), torch.dropout(a, 1.0, True))", {kFloats}},
      {"(torch.alpha_dropout(a, 0.3, True), torch.native_dropout(a, 0.3, True), torch.rrelu(a, training=True))",
       {kFloats}},
      {"torch.randn_like(a)", {"c64[9]"}},
  });
}

}  // namespace
}  // namespace lockstep
