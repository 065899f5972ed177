#include <gtest/gtest.h>

#include "tests/support/snippets.h"

namespace lockstep {
namespace {

TEST(Interpolation, MatchesTorch) {
  expect_matches_torch({
      {"torch.upsample_nearest2d(a, None, [2.0, 1.7])", {"f32[1,2,h=5,w=7]"}},
      {"torch.upsample_nearest2d(a, None, [2.2, 1.2])", {"f32[1,1,4,4]"}},
      {"torch.upsample_nearest2d(a, None, [2.2, 40.0])", {"f32[1,1,4,4]"}},
      {"torch.upsample_nearest2d(a, [82, 14], None)", {"f64[1,1,2,62]"}},
      {"torch._upsample_nearest_exact1d(a, [37], None)", {"u8[1,2,w=22]:0..255"}},
      {"torch.upsample_linear1d(a, None, False, [1.1]), torch.upsample_linear1d(a, [1], True, None)", {"f32[1,2,w=5]"}},
      {"torch.upsample_bilinear2d(a, [9, 4], False, 1.5, None)", {"f32[n=1,2,6,w=7]"}},
      {"torch.upsample_trilinear3d(a, [3, 7, 4], True, None)", {"f64[1,2,4,3,5]"}},
      {"torch.upsample_bicubic2d(a, None, False, [0.6, 2.5])", {"f64[1,2,h=7,w=4]"}},
      {"torch._upsample_bilinear2d_aa(a, [3, 11], False, None)", {"f32[1,2,h=17,w=6]"}},
      {"torch._upsample_bicubic2d_aa(a, [2, 5], True, None)", {"f64[1,1,19,8]"}},
      {"torch._upsample_lanczos2d_aa(a, None, False, [0.3, 1.1])", {"f64[1,1,19,8]"}},
      {"torch.__interpolate(a, None, 1.7, 'linear', False, None)", {"f32[1,2,w=5]"}},
      {"torch.__interpolate(a, None, 1.7, 'linear', False, False)", {"f32[1,2,w=5]"}},
  });
}

TEST(Interpolation, TakesTheNearestPixelByTheImagesStrides) {
  expect_matches_torch({
      {"torch.upsample_nearest2d(a.permute(0, 3, 1, 2), None, [2.1, 2.1])", {"f32[1,h=8,w=100,c=8]"}},
      {"torch.upsample_nearest2d(a.permute(0, 3, 1, 2).relu(), None, [1.1, 40.0])", {"f32[1,8,4,c=4]"}},
      {"torch.upsample_nearest3d(a.permute(0, 4, 1, 2, 3), None, [2.1, 1.1, 2.0])", {"f32[1,8,8,2,c=4]"}},
      {"torch.upsample_nearest2d(a.permute(0, 3, 1, 2), [82, 140], None)", {"f64[1,2,62,4]"}},
  });
  expect_refused({"torch.upsample_nearest2d(torch.einsum('nhwc->nchw', [a]), None, [2.1, 2.1])", {"f32[1,8,100,8]"}},
                 ExitCode::Unsupported, "strides");
}

TEST(Interpolation, SpreadsNaNAndInfinityAsTorchDoes) {
  const std::vector<std::string> quotient = {"i64[1,2,9,w=12]:-3..4", "i64[1,2,9,w=12]:0..9"};
  for (const std::string op : {"upsample_bilinear2d", "upsample_bicubic2d", "_upsample_bilinear2d_aa"}) {
    for (const std::string sizes : {"[9, 12]", "[9, 17]", "[3, 5]", "[7, 4]"})
      expect_matches_torch({{format_text("torch.{}(a / b, {}, False, None)", op, sizes), quotient}});
  }
}

TEST(GridSampling, MatchesTorch) {
  for (const int filter : {0, 1, 2}) {
    for (const int padding : {0, 1, 2}) {
      const std::string call = format_text("torch.grid_sampler(a, b, {}, {}, ", filter, padding);
      expect_matches_torch({{call + "True), " + call + "False)", {"f64[n=2,3,h=4,5]", "f64[n=2,6,3,2]"}}});
    }
  }
  expect_matches_torch({
      {"torch.grid_sampler(a, b, 0, 2, True)", {"f64[2,2,1,3,4]", "f64[2,3,2,2,3]"}},
      {"torch.affine_grid_generator(a, [a.size(0), 1, 3, 4], False)", {"f32[n=2,2,3]"}},
      {"torch.affine_grid_generator(a, [2, 1, 2, 1, 4], True)", {"f32[2,3,4]"}},
  });
}

TEST(ImageLayout, MatchesTorch) {
  expect_matches_torch({
      {"torch.pad(a, [2, -1, 0, 3], 'reflect')", {"f32[2,h=6,w=7]"}},
      {"torch.pad(a, [-2, 5], 'replicate')", {"f32[2,w=7]"}},
      {"torch.pad(a, [-1, 2, 3, 1], 'circular')", {"f32[1,2,h=6,w=7]"}},
      {"torch.pad(a, [1, 2], 'constant', 7.0)", {"i64[n=3]"}},
      {"torch.pixel_shuffle(a, 2), torch.pixel_unshuffle(a, 3), torch.channel_shuffle(a, 2)", {"f32[n=2,8,3,6]"}},
      {"torch.im2col(a, [2, 3], [2, 1], [1, 0], [1, 2])", {"f32[2,h=6,w=8]"}},
      {"torch.col2im(a, [4, 5], [2, 2], [1, 2], [1, 0], [2, 1])", {"f32[n=2,8,9]"}},
  });
}

}  // namespace
}  // namespace lockstep
