#include <algorithm>

#include "runtime/execution/session.h"
#include "tests/support/native_models.h"
#include "tests/support/snippets.h"

namespace lockstep {
namespace {

const std::vector<std::string> kRows = {"f32[n=5,3]"};

/// The same code on data that takes each side of `if a.sum() > 0`.
void expect_both_sides(const std::string& code) {
  expect_matches_torch({{code, {"f32[n=5,3]:0.1..2"}}, {code, {"f32[n=5,3]:-2..-0.1"}}});
}

int64_t count_nodes(const Snippet& snippet, std::string_view op) {
  const Model model = convert_snippet(snippet).require_model();
  const std::vector<const Node*>& nodes = model.graph->main().nodes;
  return std::count_if(nodes.begin(), nodes.end(), [&](const Node* node) { return node->is(op); });
}

TEST(Branches, OnData) {
  expect_both_sides("if a.sum() > 0:\n  return a[a > 1].sum(0, True)\nreturn a.flatten()[:2] * 2");
  expect_both_sides(
      "x = a.clone()\nv = x[0]\nk = 1\nif a.sum() > 0:\n  x.mul_(3)\n  k = int(a.max() * 9)\nreturn v * k, k");
  expect_both_sides("parts = [a]\nif a.sum() > 0:\n  parts.append(a[:1] * 2)\nreturn torch.cat(parts), len(parts)");
  expect_both_sides("d = {'x': a}\nif a.sum() > 0:\n  d['x'] = a.t()\nreturn d");
  expect_both_sides(R"(
x: Optional[Tensor] = None
if a.sum() > 0:
  x = a * 2
y = a + 1
if x is not None:
  y = y + x
return y)");
}

TEST(Branches, HideWhichTensorTheyGive) {
  expect_refused({"y = a if a.sum() > 0 else a * 2\nreturn y + int(y is a)", kRows}, ExitCode::Unsupported,
                 "whether these two tensors are one");
}

TEST(Branches, LeaveArgumentsOpen) {
  expect_both_sides(
      "low: Optional[Tensor] = None\nif a.sum() > 0:\n  low = a.mean(0)\nreturn torch.clamp(a, low, a.max() / 2)");
  expect_both_sides("a.sort(0, bool(a.sum() > 0))[0]");
  expect_both_sides(
      "mode = 'floor' if a.sum() > 0 else 'trunc'\nreturn torch.div(a, -0.3, rounding_mode=mode), mode == 'floor'");
  // As PyTorch's transformer layers decide against their fast path.
  expect_both_sides(R"(
why_not = 'positive' if a.sum() > 0 else ''
if len(why_not) == 0:
  why_not = 'needs gradients'
return torch._dirichlet_grad(a, a, a) if len(why_not) == 0 else a)");
}

TEST(Branches, LeaveItemsOfContainersOpen) {
  expect_both_sides(R"(
m = 'a' if a.sum() > 0 else 'b'
either: Union[str, int] = m
return 'a' in [m, 'c'], [m] == ['a'], '-'.join([m, m]) == 'a-a', isinstance(either, str), len('{}'.format([m, 'xy'][:1])) > 0)");
  expect_refused({"'a' in {('a' if a.sum() > 0 else 'b'): 1}", kRows}, ExitCode::Unsupported, "comparing");
}

TEST(Branches, KeepTheStridesThatBothSidesHave) {
  expect_both_sides("x = (a * 2).t() if a.sum() > 0 else (a * 3).t()\nreturn x.is_contiguous(), x.stride(0)");
  expect_both_sides(
      "x = a.t() if a.sum() > 0 else a.t().contiguous()\nreturn x.contiguous().is_contiguous(), x.reshape(-1)");
  expect_matches_torch(
      {{"x = a.t() * 1\nfor _ in range(a.size(0)):\n  x = x * 2\nreturn x.as_strided([2], [1])", kRows}});
}

TEST(Branches, OnSizes) {
  expect_matches_torch({
      {"if a.size(0) % 2 == 1:\n  a = torch.cat([a, a[:1]])\nreturn a.view(2, -1)", kRows},
      {"k = 2 if a.size(0) > 3 else 1\nreturn a[:k]", kRows},
      // The two sides differ in rank, so the example's is taken.
      {"if a.size(0) > 1:\n  return a\nreturn a[0]", kRows, true},
      {"x = a[a > 0]\nif x.numel() > 0:\n  x = x.view(-1, 1)\nreturn x", {"f32[n=5,30]"}, true},
      {"if a.size(0) > 9:\n  return torch._dirichlet_grad(a, a, a)\nreturn a", kRows, true},
  });
}

TEST(Loops, OnSizes) {
  expect_matches_torch({
      {"h = a[0] * 0\nfor i in range(a.size(0)):\n  h = (h + a[i] * i).tanh()\nreturn h", kRows},
      {"x = a.clone()\nfor i in range(1, a.size(0)):\n  x[i] += x[i - 1]\nreturn x", kRows},
      {"out = []\nfor i in range(0, a.size(0), 2):\n  out.append(a[i:i + 2] * i)\nreturn torch.cat(out), out[-1]",
       kRows},
      {"x = a[:1]\nfor _ in range(a.size(0)):\n  x = torch.cat([x, x[-1:] * 2])\nreturn x", kRows},
      {R"(
rows = a.unbind(0)[::-1]
out = []
h: Optional[Tensor] = None
for row in rows:
  h = row if h is None else row + h
  out += [h]
return torch.stack(out, 1))",
       kRows},
      {"found: List[int] = []\nfor i in range(a.size(0)):\n  if a[i, 0] > 0:\n    continue\n  "
       "found.append(i)\n"
       "return torch.tensor(found + [9])",
       kRows},
      // The list is returned, so its length is fixed.
      {"[row * 2 for row in a]", kRows, true},
  });
}

TEST(Lists, WhoseLengthTheRunDecides) {
  expect_matches_torch({
      {"torch.cat([part - part.mean(0) for part in a.split(2)]), torch.stack([part.sum() for part in a.chunk(3)])",
       kRows},
      {"torch.pad_sequence(a.split(2)[1:] + [a[:1]], True, 7.0), torch.pad_sequence(a.split(3), False, 1.0, 'left')",
       kRows},
      {R"(
lengths: List[int] = b.tolist()
x = torch.arange(sum(lengths))
return torch.stack([part.sum() for part in x.split(lengths)]), max(lengths), 2 in lengths)",
       {"f32[1]", "i64[k=4]:1..5"}},
      {R"(
stack = [a[0]]
for i in range(1, a.size(0)):
  if a[i, 0] > 0 and len(stack) > 1:
    top = stack.pop()
    stack[-1] = stack[-1] + top * a[i]
  else:
    stack.insert(0, a[i])
return torch.stack(stack))",
       {"f32[n=9,3]"}},
      {"[a, a[:1] * 2, a[1:]][int(b)].sum(0)", {"f32[n=5,3]", "i64[]:-3..3"}},
  });
}

TEST(Lists, OfNumbersAreSortedAndSearched) {
  expect_matches_torch({
      {R"(
x: List[int] = a.tolist()
x.append(3)
rising = sorted(x)
x.sort(reverse=True)
flags = [k > 0 for k in x]
return torch.tensor(rising + x), x.index(3), x.count(2), any(flags), all(flags))",
       {"i64[n=6]:0..5"}},
      {"x: List[int] = a.tolist()\nreturn torch.tensor(sorted(x)), x.index(max(x))", {"i64[4]:0..9"}},
      {"seen = [0] * a.size(0)\nseen[int(a[:, 0].argmax())] += 1\nreturn torch.tensor(seen)", kRows},
      {"cuts: List[int] = (a[:, 0] > 0).nonzero()[:, 0].tolist()\n"
       "return torch.stack([part.sum(0) for part in torch.tensor_split(a, cuts)])",
       kRows},
  });
}

TEST(Lists, OfTuples) {
  expect_matches_torch({
      {R"(
found: List[Tuple[int, Tensor]] = []
for i in range(a.size(0)):
  if a[i, 0] > 0:
    found.append((i, a[:i]))
total = torch.zeros(3)
for i, rows in found[-2:]:
  total = total + rows.sum(0) * i
return total, len(found))",
       kRows},
      {R"(
pending = [(0, (a.size(0), 1.0))]
total = torch.zeros(3)
while len(pending) > 0:
  low, (high, weight) = pending.pop()
  if high - low > 1:
    pending += [(low, ((low + high) // 2, weight / 2))]
    pending.insert(0, ((low + high) // 2, (high, weight * 3)))
  else:
    total = total + a[low:high].sum(0) * weight
return total)",
       kRows},
      {"[(a, 1.0), (a * 2, 3.0)][int(b)]", {"f32[n=5,3]", "i64[]:-2..2"}},
  });
}

TEST(Loops, OnData) {
  expect_matches_torch({
      {"k = 0\nwhile a.abs().max() > 0.01:\n  a = a / 2\n  k += 1\nreturn a, k", kRows},
      {"for i in range(50):\n  a = a * 1.5\n  if a.abs().max() > 20:\n    return a, i\nreturn a * 0, -1", kRows},
      {"total = a[0] * 0\nfor i in range(a.size(0)):\n  for j in range(int(a[i, 0].abs() * 3)):\n    total = total + "
       "a[i] * j\n"
       "return total + 1",
       kRows},
      {"x, y = a, a * 2\nwhile x.abs().sum() < 99:\n  x, y = y, x + y\nreturn x, y", kRows},
  });
}

using ControlFlow = SnippetTest;

TEST_F(ControlFlow, AddsSubgraphsOnlyWhereTheRunMustDecide) {
  EXPECT_EQ(count_nodes({"for i in range(3):\n  a = a.tanh()\nreturn a", kRows}, "tanh"), 3);
  EXPECT_EQ(count_nodes({"for i in range(100000):\n  a = a.tanh()\nreturn a", kRows}, "while"), 1);
  EXPECT_EQ(count_nodes({"return a * (2 if a.size(0) > 3 else 1)", kRows}, "if"), 0);
}

TEST_F(ControlFlow, ARaisedExceptionStopsOnlyTheRunsThatReachIt) {
  const Snippet snippet{"assert a.sum() >= 0, 'negative mass'\nassert a.size(0) < 3, 'too long'\nreturn a + 1",
                        {"f32[n=2]"}};
  const Session session(convert_snippet(snippet).require_model());
  EXPECT_EQ(session.run({floats({1, 2})}).outputs.at(0).reals(), (std::vector<double>{2, 3}));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "negative mass", [&] { session.run({floats({-1})}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "too long", [&] { session.run({floats({1, 2, 3})}); }));
  expect_refused({snippet.code, {"f32[n=3]"}}, ExitCode::BadInput, "too long");
}

TEST_F(ControlFlow, RefusesWhatItCannotRepresent) {
  expect_refused({"if a.sum() > 0:\n  return a\nreturn a[0]", kRows}, ExitCode::Unsupported, "ranks are fixed");
  expect_refused({"x = a * 1\ny = x if a.sum() > 0 else x * 2\ny.add_(1)\nreturn x + y", kRows}, ExitCode::Unsupported,
                 "share memory");
  expect_refused(
      {"out = []\nh = a * 1\nwhile h.sum() < 99:\n  h += 1\n  out.append(h)\nreturn torch.stack(out)", kRows},
      ExitCode::Unsupported, "share memory");
  expect_refused(
      {"x = a * 1\nwhile a.sum() < 99:\n  a = a + x\n  y = x if a.max() > 5 else x * 2\n  y += 1\nreturn a", kRows},
      ExitCode::Unsupported, "share memory");
  expect_refused({"x, y = [a], [a * 2]\nz = x if a.sum() > 0 else y\nz.append(a)\nreturn torch.cat(x), z", kRows},
                 ExitCode::Unsupported, "whether they are one");
  expect_refused({"if a.sum() > 0:\n  x = [a]\n  y = x\nelse:\n  x = [-a]\n  y = x\nx[0] = a * 2\nreturn y", kRows},
                 ExitCode::Unsupported, "whether they are one");
  const std::string either_order = "x = (a * 1).t() if a.sum() > 0 else a.t().contiguous()\n";
  expect_refused({either_order + "return x.exp().is_contiguous()", kRows}, ExitCode::Unsupported, "strides");
  expect_refused({either_order + "x.reshape(-1).zero_()\nreturn x", kRows}, ExitCode::Unsupported, "share memory");
  expect_refused({"k = a.dim()\nwhile k > 0:\n  k += 1\nreturn k", kRows}, ExitCode::BadInput, "has not ended");
}

TEST_F(ControlFlow, ListsEveryUnsupportedOperatorThatCanRun) {
  const Conversion conversion = convert_snippet({R"(
x = torch._dirichlet_grad(a, a, a).relu()
if a.dim() == 9:
  x = torch._standard_gamma_grad(x, x)
if x.sum() > 0:
  x = torch._dirichlet_grad(x, x, x)
return x.to_sparse())",
                                                 kRows});
  EXPECT_FALSE(conversion.model.has_value());
  std::vector<std::string> listed;
  for (const UnsupportedOperator& entry : conversion.unsupported)
    listed.push_back(format_text("{} {}", entry.op, entry.count));
  EXPECT_EQ(to_string(listed), "[aten::_dirichlet_grad 2,aten::to_sparse 1]");
}

TEST(Gradients, InsideTheModel) {
  expect_matches_torch({
      {"x = a.detach().requires_grad_(True)\ng = torch.grad([(x.sin() * a).sum()], [x])[0]\nassert g is not "
       "None\nreturn g",
       kRows},
      {"x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)\nreturn a + int(x.requires_grad)", kRows},
      // These tensors have the same elements, and each a gradient of its own.
      {R"(
x = a.detach().requires_grad_(True)
same = [x, x.clone(), x.view(-1, 3), x[:], x.expand_as(x)]
return torch.grad([torch.stack([(same[i] * a).sum() * (i + 1) for i in range(5)]).sum()], same))",
       kRows},
      {R"(
x = torch.zeros_like(a).requires_grad_(True)
for _ in range(a.size(0)):
  g = torch.grad([((a + x).sin() * x).sum()], [x])[0]
  assert g is not None
  x.data.add_(g / 9)
return x)",
       kRows},
      // The gradient passes through earlier rounds, so the loop is unrolled.
      {R"(
x = a.detach().requires_grad_(True)
h, total = torch.ones(3), torch.zeros_like(a)
for i in range(a.size(0)):
  h = (h * x[i]).tanh()
  g = torch.grad([h.sum()], [x], None, True)[0]
  assert g is not None
  total = total + g
return total)",
       kRows, true},
  });
}

TEST(Gradients, ThroughBranches) {
  // As in a force field with a network for each element.
  expect_both_sides(R"(
x = a.detach().requires_grad_(True)
features = x.sin() * x
energies = torch.zeros(a.size(0))
for bound in [0.0, 1.0]:
  rows = (a[:, 0] > bound).nonzero().flatten()
  if rows.size(0) > 0:
    chosen = features.index_select(0, rows)
    if chosen.sum() > 3:
      chosen = chosen * x[0]
    energies = energies.index_add(0, rows, chosen.tanh()[:, a[0] > 0].sum(1))
g = torch.grad([energies.sum() + features.mean()], [x], None, None, True)[0]
assert g is not None
return g, torch.grad([(g * g).sum()], [x]))");

  const std::string start = "x = a.detach().requires_grad_(True)\nif a.sum() > 0:\n  ";
  expect_refused({start + "y = x * torch.rand_like(x)\nelse:\n  y = x\nreturn torch.grad([y.sum()], [x])", kRows},
                 ExitCode::Unsupported, "draws at random");
  expect_refused(
      {start + "y = x * 2\nelse:\n  y = a\nreturn torch.grad([y.sum()], [x], None, None, False, True)", kRows},
      ExitCode::Unsupported, "whether this gradient is None");
  expect_refused({start + "y = x * 2\nelse:\n  y = x\nreturn torch.grad([(x * y).sum()], [y])", kRows},
                 ExitCode::Unsupported, "clone()");
}

}  // namespace
}  // namespace lockstep
