#include "tests/support/snippets.h"

namespace lockstep {
namespace {

const std::vector<std::string> kMatrix = {"f32[n=4,m=7]"};

TEST(PythonBuiltins, Numbers) {
  expect_matches_torch({
      {"n = a.size(0)\nreturn -7 // n, -7 % n, 7 / n, n ** 2, 2.5 * n, abs(3 - n), min(n, 3), max([n, 2, a.size(1)])",
       kMatrix},
      {"x = a.size(1) / 2\nreturn torch.floor(x), torch.ceil(x), round(x), int(-x), torch.sqrt(x), torch.log(x), x // "
       "0.3",
       kMatrix},
      {"n, m = a.size()\nreturn n < m and not n == 2, n > 3 or m != 1, a.size() == [4, 7], n in [1, 4], sum([n, m])",
       kMatrix},
      {"n = a.size(0)\nreturn 6 & n, 6 | n, 6 ^ n, 1 << n, torch.gcd(n, 6), divmod(-9, n), float('1e3') + int('12')",
       {"f32[4]"}},
      {"x = float(a.sum())\nreturn torch.erf(x), torch.atan2(x, 2.0), torch.copysign(1.0, x)", {"f64[n=4,m=7]"}},
      {"a + [0.5, 1.5, 2.5][a.size(0) % 3]", kMatrix},
  });
}

TEST(PythonBuiltins, Containers) {
  const std::vector<std::string> vector = {"f32[4]"};
  expect_matches_torch({
      {"x = [a.size(0), 1, 9]\ny = x\ny.append(3)\ny.insert(-1, 5)\ny += [7]\nx.remove(1)\nreturn x.pop(0), x, "
       "x[::-2], x[1:-1], x * 2",
       vector},
      {"x = [a.size(0), 1, 9, 1]\ny = list(x)\ny.sort(reverse=True)\nx.reverse()\nreturn x, y, sorted(x), x.index(9), "
       "x.count(1)",
       vector},
      {"d = {'x': a, 'y': a * 2}\nd['x'] = -a\nd.update({'z': a + 1})\nz = d.pop('z')\nreturn d, z, d.get('q', a), 'y' "
       "in d, len(d)",
       vector},
      {"d = {2: a}\nd.setdefault(1, a * 3)\nreturn [entry[1] * entry[0] for entry in d.items()], d.keys()", vector},
  });
}

TEST(PythonBuiltins, Strings) {
  expect_matches_torch({
      {"s = 'Conv_{}_x'.format(a.size(0)).lower()\n"
       "return s == 'conv_4_x', len(s.split('_')), s.startswith('co'), s.find('4'), '_4' in s, len(s.replace('_', "
       "'--')[1:])",
       {"f32[4]"}},
      {"a * {'4': 2.0}.get(str(a.size(0)), 1.0)", {"f32[n=4]"}, true},
      {"assert a.size(0) < 99, 'too many: {}'.format(a.size())\nreturn a", {"f32[n=4]"}},
  });
  expect_refused({"str(int(a.sum())) == '0'", {"f32[4]"}}, ExitCode::Unsupported, "only in a run");
  expect_refused({"'a_b_{}'.format(a.size(0)).startswith('_', 1)", {"f32[4]"}}, ExitCode::Unsupported, "start=1");
}

}  // namespace
}  // namespace lockstep
