#include <random>

#include "tests/support/snippets.h"

namespace lockstep {
namespace {

const std::vector<std::string> kCube = {"f32[n=2,3,m=4]"};
const std::vector<std::string> kMatrix = {"f32[n=4,m=5]"};

TEST(Views, Reshape) {
  expect_matches_torch({
      {"a.view(-1, 3), a.reshape(a.size(0), -1), a.flatten(1), a.ravel(), a.unflatten(1, [-1, 1])", kCube},
      {"a.permute(2, 0, -2), a.transpose(0, -1).reshape(-1), a.mT, a.movedim([0, 1], [2, 0])", kCube},
      {"a.unsqueeze(-1).squeeze(3), a[:, :1].expand(2, -1, 5, -1), torch.atleast_3d(a[0, 0])", kCube},
      {"a.squeeze(), a.flatten(), a.t(), a.transpose(0, -1), a.unfold(0, 1, 1)", {"f32[]"}},
      {"torch.broadcast_tensors([a, b])", {"f32[n=2,1]", "i64[m=3]"}},
      {"a.squeeze()", kCube, true},
  });
}

TEST(Views, Slice) {
  expect_matches_torch({
      {"a[1:], a[-100:2], a[:, -3:-1], a[::3, 1::2], a[2:1], a[-1], a.narrow(1, -1, 1)", kMatrix},
      {"a[:a.size(1) - 3], a[a.size(0) - a.size(1):]", kMatrix},
      {"a.split(2, 1), a.split([1, 2], 1), a.chunk(2, 1), a.unbind(1), a.tensor_split(3, 2)", kCube},
      {"a.tensor_split([3, 1, 9], 2), a.hsplit(3)", kCube},
      {"a.chunk(4)", {"f32[6]"}},
      {"a.split(2)", kMatrix, true},
  });
}

TEST(Views, Strided) {
  expect_matches_torch({
      {"a.diagonal(), a.diagonal(2), a.diagonal(-1), a.diagonal(9)", kMatrix},
      {"a.diagonal(1, 2, 0), a.unfold(1, 2, 1)", kCube},
      {"a.as_strided([2, 3], [1, 2], 1), a[1:].as_strided([2], [3]), a.t().as_strided([4], [2])", {"f32[3,4]"}},
      {"a.transpose(0, 1).view(3, a.size(0) // 2, 2, 4).as_strided([3, 2], [4, 12])", {"f32[n=6,3,4]"}},
      {"torch.pad(a.transpose(0, 1), [0, 0, 1, 1]).as_strided([3, 2], [4, 5])", {"f32[n=6,3,4]"}},
      {"(a.t() * 2).as_strided([5], [2]), a.t().clone().as_strided([5], [2])", {"f32[3,4]"}},
      {"a.t()[1:].stride(), a[1:, 2:].storage_offset(), a.t().is_contiguous(), a[:1].is_contiguous()", {"f32[3,4]"}},
      {"torch.view_as_real(torch.view_as_complex(a).t()), torch.imag(torch.view_as_complex(a))", {"f32[n=3,4,2]"}},
      {"a.slice_scatter(b, 0, 1, 4, 2), a.select_scatter(b[0], 0, -1), a.diagonal_scatter(b[0, :2], 1)",
       {"f32[4,3]", "f32[2,3]"}},
  });
}

TEST(Views, WritesReachEveryAlias) {
  expect_matches_torch({
      {"x = a.clone()\nv = x.view(-1)\nx[:, 1].mul_(3)\nv[0].add_(1)\nreturn x, v", kCube},
      {"x = a.clone()\nx.permute(2, 0, 1)[0, :, ::2].zero_()\nreturn x", kCube},
      {"x = a.clone()\nx.diagonal(1).fill_(7.0)\nreturn x", kMatrix},
      {"x = a.clone()\nx.unfold(0, 3, 1)[0].neg_()\nx.as_strided([2], [3], 1).add_(5)\nreturn x", {"f32[6]"}},
      {"x = a.clone()\nx.expand(3, -1, -1)[0].add_(1)\nreturn x", kMatrix},
      {"x = a.clone()\nfor part in x.chunk(3, 1):\n  part.add_(part.size(0))\nreturn x", kCube},
      {"x = a.clone()\ntorch.imag(torch.view_as_complex(x)).zero_()\nreturn x", {"f32[n=3,2]"}},
      {"x = a.clone()\nx[0] = b\nx.detach().mul_(2)\nreturn x", {"i32[n=3,2]", "f32[2]:-9..9"}},
      {"x = a.clone()\ny = x\nx.t_()\nx.unsqueeze_(0)\nreturn y", kMatrix},
      {"x = torch.zeros([2, 3])\ntorch.add(a, a, out=x[1])\ny = torch.zeros([0])\ntorch.neg(a, out=y)\nreturn x, y",
       {"f32[3]"}},
  });
}

TEST(Views, StridesDecideBetweenAliasAndCopy) {
  const std::vector<std::string> fixed = {"f32[2,3,4]"};
  expect_matches_torch({
      {"x = a.clone()\nx.transpose(0, 1).reshape(-1).add_(1)\nreturn x", fixed},
      {"x = a.clone()\nx.transpose(0, 1).reshape(3, 2, 2, 2).add_(1)\nreturn x", fixed},
      {"x = a.clone()\nx[:, :, ::2].flatten(0, 1).add_(1)\nreturn x", fixed},
      {"x = a.clone()\nx[:1].transpose(0, 1).contiguous().add_(1)\nx[:, 1:].contiguous().add_(2)\nreturn x", fixed},
      {"x = a.clone()\nx.to(6).add_(1)\nx.to(7).add_(2)\nx.to(6, False, True).add_(4)\nreturn x", fixed},
      {"x = a.permute(2, 0, 1) + 1\nx.reshape(4, 6).add_(1)\nx.reshape(-1).add_(2)\nreturn x", fixed},
      // At n = 1 the transpose is contiguous, so there PyTorch aliases.
      {"x = a.clone()\nx.t().contiguous().add_(1)\nreturn x", {"f32[n=2,3]"}, true},
      {"a.clone().t().contiguous().add_(1)", {"f32[n=2,3]"}},
  });
}

TEST(Views, ThatAreCopiesAtSomeSizesAreGuarded) {
  expect_matches_torch({
      {"x = a.clone()\nx[:, :, :2].flatten(1).add_(1)\nreturn x", {"f32[3,n=5,4]"}, true},
      {"x = a.clone()\ny = x[:, ::2].reshape(-1)\nx.neg_()\nreturn y", {"f32[n=3,m=5]"}, true},
      // Where the first is a view it has gaps, and the second is then a copy.
      {"x = a.clone()[:, :, :2].flatten(1)\nx.contiguous().add_(1)\nreturn x", {"f32[3,n=5,4]"}, true},
      {"a.t().reshape(-1).add_(1)", {"f32[n=2,3]"}, true},
  });
}

TEST(Views, FollowTheStridesOfEachOperatorsResult) {
  const std::vector<std::string> image = {"f32[2,4,3,5]"};
  const std::string write = "\nx.reshape(-1).add_(1)\nx.contiguous().mul_(2)\nreturn x";
  expect_matches_torch({
      {"x = (a > 0).nonzero()\nx[:, 0].contiguous().add_(1)\nreturn x", {"f32[9,9]"}},
      {"x = a.transpose(1, 2).sort(0)[0]" + write, image},
      {"x = a.transpose(1, 2).masked_fill(a.transpose(1, 2) > 0, 1.0)" + write, image},
      {"y = a.permute(0, 3, 1, 2)\nx = torch.cat([y, y], 1)" + write, image},
      {"x = torch.pad(a.permute(0, 3, 1, 2), [1, 1])" + write, image},
      {"x = torch.upsample_nearest2d(a[:, :1].permute(0, 2, 3, 1)[:, :, :4], [6, 6], None)" + write, image},
      {"x = a.clone()\nreturn x.sum_to_size(x.size()).add_(1), x", image},
  });
  for (const std::string made :
       {"a.nonzero()", "torch.linalg_inv(a)", "torch.einsum('ij,jk->ki', [a, a])", "a[:, :1] + a.t()"})
    expect_refused({"x = " + made + write, {"f32[3,3]"}}, ExitCode::Unsupported, "share memory");
  expect_refused({"x = a.clone()\nreturn torch.einsum('ij->ji', [x]).add_(1), x", {"f32[3,3]"}}, ExitCode::Unsupported,
                 "share memory");
}

TEST(WrittenInputs, AreWhatPyTorchLeavesInThem) {
  expect_matches_torch({
      {"b[:, 1] = a\nreturn b.sum(1)", {"f32[n=2]", "f32[n=2,3]"}},
      {"y = a * 2\na.t()[1:].zero_()\ntorch.neg(y, out=b)\nreturn y", {"f32[n=2,3]", "f32[n=2,3]"}},
      {"if bool(a.sum() > 0):\n  a.relu_()\nreturn a", kMatrix},
      {"for i in range(a.size(0)):\n  a[i] += i\nreturn a.sum()", kMatrix},
      {"a.unsqueeze_(0).add_(1)", kMatrix},
  });
  expect_refused({"x = a if bool(a.sum() > 0) else a * 2\nreturn x.add_(1)", kMatrix}, ExitCode::Unsupported,
                 "its input 'a'");
  expect_refused({"torch.neg(a, out=b)", {"f32[3]", "f32[0]"}}, ExitCode::Unsupported, "its input 'b'");
}

TEST(Views, RandomChainsAliasAsPyTorchsDo) {
  // Each keeps rank 3. A {} is an axis, and the two in one step differ.
  const std::vector<std::string> steps = {".transpose({}, {})",
                                          ".slice({}, 0, 99, 2)",
                                          ".slice({}, -3, 99, 1)",
                                          ".select({}, -1).unsqueeze({})",
                                          ".flatten(0, 1).unsqueeze({})",
                                          ".flatten(1, 2).unsqueeze({})",
                                          ".reshape(1, -1, 1)",
                                          ".diagonal(0, {}, {}).unsqueeze(1)",
                                          ".contiguous()",
                                          ".neg()",
                                          ".detach()"};
  std::mt19937 random(1);
  std::vector<Snippet> snippets;
  for (int chain = 0; chain < 120; ++chain) {
    std::string view = "x";
    for (int link = 0; link < 4; ++link) {
      std::string step = steps[random() % steps.size()];
      for (size_t axis = random() % 3; step.find("{}") != std::string::npos; axis = (axis + 1 + random() % 2) % 3) {
        step.replace(step.find("{}"), 2, to_string(axis));
      }
      view += step;
    }
    snippets.push_back({"x = a.clone()\nv = " + view + "\nv.add_(10)\nx[0].mul_(2)\nreturn x, v", {"f32[3,4,6]"}});
  }
  expect_matches_torch(snippets);
}

TEST(Views, RefuseWhatPyTorchRefuses) {
  expect_refused({"a.view(7, -1)", kCube}, ExitCode::BadInput, "cannot take the shape");
  expect_refused({"a[5]", kCube}, ExitCode::BadInput, "index 5 is out of range");
  expect_refused({"a.split([1, 1], 1)", kCube}, ExitCode::BadInput, "do not add up");
}

TEST(SizesThroughTensors, StaySymbolic) {
  expect_matches_torch({
      {"a.new_zeros([int(torch.floor(torch.tensor(a.size(0)).float() * 1.7))])", kMatrix},
      {"s = torch._shape_as_tensor(a)\nreturn a.reshape([int(s.prod())]), int(torch.cat([s, s * 2])[3] // 3)", kMatrix},
      {"torch.tensor([[a.size(0), 2], [3, a.numel()]]), torch.tensor(a.size(1) / 3), a.dim(), len(a)", kMatrix},
      {"a[:int(b)], float(a[0, 0]), bool(b), b.item()", {"f32[4,2]", "i64[]:-3..4"}},
  });
}

}  // namespace
}  // namespace lockstep
