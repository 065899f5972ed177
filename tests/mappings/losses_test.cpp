#include <gtest/gtest.h>

#include "tests/support/snippets.h"

namespace lockstep {
namespace {

/// Each expression has a `{}` for the code of its reduction.
void expect_with_every_reduction(const std::vector<Snippet>& snippets) {
  for (Snippet snippet : snippets) {
    const std::string pattern = snippet.code;
    snippet.code = format_text(pattern + ", " + pattern + ", " + pattern, 0, 1, 2);
    expect_matches_torch({snippet});
  }
}

TEST(Losses, MatchTorch) {
  expect_with_every_reduction({
      {"torch.mse_loss(a, b, {})", {"f32[n=3,4]", "f32[n=3,4]"}},
      {"torch.l1_loss(a, b, {})", {"c64[5]", "c64[5]"}},
      {"torch.smooth_l1_loss(a, b, {}, 0.7)", {"f32[9]", "f32[9]"}},
      {"torch.huber_loss(a, b, {}, 0.7)", {"f32[9]", "f32[9]"}},
      {"torch.soft_margin_loss(a, b.sign(), {})", {"f32[9]", "f32[9]"}},
      {"torch.hinge_embedding_loss(a, b.sign(), 0.5, {})", {"f32[9]", "f32[9]"}},
      {"torch.kl_div(a, b.relu(), {})", {"f32[9]", "f32[9]"}},
      {"torch.binary_cross_entropy(a.clamp(0, 1), b, b, {})", {"f32[19]", "f32[19]:0..1"}},
      {"torch.binary_cross_entropy_with_logits(a * 50, b, c, c, {})", {"f32[n=3,4]", "f32[n=3,4]:0..1", "f32[4]:0..2"}},
      {"torch.poisson_nll_loss(a, b, False, True, 0.001, {})", {"f32[9]:0..3", "f32[9]:0..3"}},
      {"torch.margin_ranking_loss(a, b, b.sign(), 0.3, {})", {"f32[9]", "f32[9]"}},
      {"torch.cosine_embedding_loss(a, b, b[:, 0].sign(), 0.1, {})", {"f32[n=6,3]", "f32[n=6,3]"}},
      {"torch.triplet_margin_loss(a, b, c, 1.0, 3.0, 0.001, True, {})", {"f32[6,3]", "f32[6,3]", "f32[6,3]"}},
  });
}

TEST(ClassLosses, MatchTorch) {
  expect_with_every_reduction({
      {"torch.nll_loss_nd(a, b, c, {}, 1)", {"f32[n=3,4,5]", "i64[n=3,5]:0..4", "f32[4]:0.5..2"}},
      {"torch.cross_entropy_loss(a, b, c, {}, 2, 0.2)", {"f32[n=7,4]", "i64[n=7]:0..4", "f32[4]:0.5..2"}},
      {"torch.cross_entropy_loss(a, b, c, {}, -100, 0.2)", {"f32[3,4,2]", "f32[3,4,2]:0..1", "f32[4]:0.5..2"}},
      {"torch.multi_margin_loss(a, b, 2, 0.5, c, {})", {"f32[n=3,4]", "i64[n=3]:0..4", "f32[4]:0.5..2"}},
      {"torch.multilabel_margin_loss(a, b, {})", {"f32[n=6,4]", "i64[n=6,4]:-1..4"}},
      {"torch.ctc_loss(a.log_softmax(2), b, [9, 2, 7], [4, 3, 0], 0, {}, True)", {"f32[9,3,4]", "i64[3,4]:1..4"}},
      {"torch.ctc_loss(a.log_softmax(2), b, torch.tensor([8, 9]), torch.tensor([2, 3]), 3, {})",
       {"f64[9,2,4]", "i64[5]:0..3"}},
  });
}

TEST(Losses, OfMixedDtypesAndOfNoClasses) {
  const std::string losses =
      "[torch.huber_loss(a, b), torch.soft_margin_loss(a, b), torch.hinge_embedding_loss(a, b), "
      "torch.binary_cross_entropy_with_logits(a, b)]";
  expect_matches_torch({
      {"[loss.dtype for loss in " + losses + "]", {"f32[5]", "f64[5]"}},
      {"[loss.dtype for loss in " + losses + "]", {"f64[5]", "f32[5]"}},
      {"torch.cross_entropy_loss(a, a)", {"f32[3,classes=4]"}},
  });
}

}  // namespace
}  // namespace lockstep
