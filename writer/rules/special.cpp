// Special functions, none of which ONNX has. What is smooth is tabulated from the native kernel, once its
// singularities and its growth have been taken out.

#include <array>
#include <cmath>
#include <numbers>

#include "ops/special/ops.h"
#include "runtime/execution/interpreter.h"
#include "writer/rules/common.h"
#include "writer/rules/tabulate.h"

namespace lockstep::writer {
namespace {

using std::numbers::pi;
using std::numbers::sqrt2;
using Function = SpecialAttributes::Function;
using enum SpecialAttributes::Function;

double native(Function function, double x) {
  Graph graph;
  return evaluate_constant(special(scalar(graph, x, DType::F64), {function})).reals().front();
}

Value erfcx_of(Value x) {
  const Value size = abs(x);
  const Value right = tabulated_from(size, 0, [](double t) { return native(Erfcx, t) * (t + 1); }) / (size + 1);
  return where(less(x, 0), exp(x * x) * 2 - right, right);
}

Value log_ndtr_of(Value x) {
  const Value t = x / sqrt2;
  return where(less(x, -1), log(special(-t, {Erfcx}) * 0.5) - t * t, log1p(erfc(t) * -0.5));
}

Value ndtri_of(Value p) {
  const auto depth_of = [](double tail) { return std::log(-std::log(tail)); };
  const Value tail = minimum(p, 1 - p);
  const Value lower = tabulated(log(-log(tail)), depth_of(0.5), depth_of(std::numeric_limits<double>::min()),
                                [](double depth) { return native(Ndtri, std::exp(-std::exp(depth))); });
  return where(equal(tail, 0), -kInfinity, lower) * sign(0.5 - p);
}

Value erfinv_of(Value x) {
  const Value size = abs(x);
  const Value inner = x * tabulated(size, 0, 0.5, [](double t) { return native(Erfinv, t) / t; });
  return where(less(size, 0.5), inner, special((1 - size) * 0.5, {Ndtri}) * sign(x) / -sqrt2);
}

/// B(2k), from k = 1.
constexpr std::array kBernoulli = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
/// From here on, the asymptotic series of the gamma function and its kin are as exact as float64.
constexpr int kAsymptotic = 12;

/// The sum over k of B(2k) / (divisor(2k) * x^(2k)).
Value bernoulli_series(Value x, double (*divisor)(double)) {
  const Value ratio = reciprocal(x * x);
  Value sum = scalar_like(x, 0);
  for (int k = std::ssize(kBernoulli); k > 0; --k) sum = (sum + kBernoulli[k - 1] / divisor(2 * k)) * ratio;
  return sum;
}

Value lgamma_of(Value x) {
  const Value positive = where(less(x, 0), 1 - x, x);
  const Value is_small = less(positive, kAsymptotic);
  Value rising = positive;
  for (int k = 1; k < kAsymptotic; ++k) rising = rising * (positive + k);
  const Value z = where(is_small, positive + kAsymptotic, positive);
  const Value stirling =
      (z - 0.5) * log(z) - z + std::log(2 * pi) / 2 + z * bernoulli_series(z, [](double n) { return n * (n - 1); });
  const Value right = stirling - where(is_small, log(rising), 0);
  const Value value = where(less(x, 0), log(pi / abs(sin((x - round(x)) * pi))) - right, right);
  return where(equal(abs(x), kInfinity), kInfinity, where(logical_or(equal(x, 1), equal(x, 2)), 0, value));
}

Value digamma_of(Value x) {
  const Value positive = where(less(x, 0), 1 - x, x);
  const Value z = positive + kAsymptotic;
  Value right = log(z) - 0.5 / z - bernoulli_series(z, [](double n) { return n; });
  for (int k = kAsymptotic - 1; k > 0; --k) right = right - reciprocal(positive + k);
  const Value phase = x - round(x);
  const Value left = where(equal(phase, 0), kNaN, right - reciprocal(positive) - pi / tan(phase * pi));
  return where(less(x, 0), left, right - reciprocal(x));
}

/// Terms one by one until the rest is asymptotic, and that by Euler and Maclaurin.
Value write_zeta(const Call& call) {
  const Value x = call.input(0);
  const Value q = call.input(1);
  const Value is_pole = logical_and(less_equal(q, 0), equal(q, floor(q)));
  const Values head = repeat_while(
      {zeros_like(q), where(is_pole, 1, q)}, [](const Values& at) { return any_of(less(at[1], 2 * kAsymptotic)); },
      [&](const Values& at) -> Values { return {at[0] + pow(at[1], -x), at[1] + 1}; });
  const Value a = head[1];
  Value factor = x * pow(a, -x) / a * 0.5;
  Value sum = head[0] + pow(a, 1 - x) / (x - 1) + pow(a, -x) * 0.5;
  for (int k = 1; k <= std::ssize(kBernoulli); ++k) {
    sum = sum + factor * kBernoulli[k - 1];
    factor = factor * (x + (2 * k - 1)) * (x + 2 * k) / (a * a * ((2 * k + 1) * (2 * k + 2)));
  }
  return where(less(x, 1), kNaN, where(logical_or(equal(x, 1), is_pole), kInfinity, sum));
}

Value write_polygamma(const Call& call) {
  const Value x = call.input();
  const int64_t order = PolygammaAttributes::of(call.node()).order;
  if (order == 0) return digamma_of(x);
  return zeta(filled_like(x, order + 1), x) * ((order % 2 == 0 ? -1 : 1) * std::tgamma(static_cast<double>(order + 1)));
}

/// The Bessel functions of one order, 0 or 1.
class Bessel {
 public:
  explicit Bessel(int order) : order_(order) {}

  Value j(Value x) const {
    const Value size = abs(x);
    const Value near = tabulated(size, 0, kNear, [&](double t) { return native(j_, t) / std::pow(t, order_); });
    const Value far = wave(size, cos(size), sin(size));
    return order_ == 0 ? where(less(size, kNear), near, far) : where(less(size, kNear), x * near, sign(x) * far);
  }

  Value y(Value x) const {
    const auto regular = [&](double t) { return native(y_, t) - (std::log(t) * native(j_, t) - order_ / t) * 2 / pi; };
    const Value near = tabulated(x, 0, kNear, regular) + (log(x) * j(x) - order_ / x) * (2 / pi);
    return where(equal(x, 0), -kInfinity, where(less(x, kNear), near, wave(x, sin(x), -cos(x))));
  }

  Value scaled_i(Value x) const {
    const auto trend = [&](double t) { return std::pow(t / (t + 1), order_) / std::sqrt(t + 1); };
    const Value size = abs(x);
    const Value even = tabulated_from(size, 0, [&](double t) { return native(i_, t) / trend(t); }) / sqrt(size + 1);
    return order_ == 0 ? even : where(equal(size, kInfinity), 0, even * (x / (size + 1)));
  }

  Value scaled_k(Value x) const {
    constexpr double kSmall = 2;
    const double sign = order_ == 0 ? -1 : 1;
    const auto regular = [&](double t) {
      return native(k_, t) * std::exp(-t) - sign * std::log(t) * native(i_, t) * std::exp(t) - order_ / t;
    };
    const Value near = (tabulated(x, 0, kSmall, regular) + log(x) * scaled_i(x) * exp(x) * sign + order_ / x) * exp(x);
    const Value far = tabulated_from(x, kSmall, [&](double t) { return native(k_, t) * std::sqrt(t); }) / sqrt(x);
    return where(equal(x, 0), kInfinity, where(less(x, kSmall), near, far));
  }

 private:
  static constexpr double kNear = 5;

  /// Far out, J is p cos + q sin and Y is p sin - q cos, with amplitudes that do not oscillate.
  Value wave(Value x, Value with_p, Value with_q) const {
    const auto p = [&](double t) { return (native(j_, t) * std::cos(t) + native(y_, t) * std::sin(t)) * std::sqrt(t); };
    const auto q = [&](double t) { return (native(j_, t) * std::sin(t) - native(y_, t) * std::cos(t)) * std::sqrt(t); };
    return (tabulated_from(x, kNear, p) * with_p + tabulated_from(x, kNear, q) * with_q) / sqrt(x);
  }

  int order_;
  Function j_ = order_ == 0 ? BesselJ0 : BesselJ1;
  Function y_ = order_ == 0 ? BesselY0 : BesselY1;
  Function i_ = order_ == 0 ? BesselI0e : BesselI1e;
  Function k_ = order_ == 0 ? BesselK0e : BesselK1e;
};

Value write_special(const Call& call) {
  const Value x = call.input();
  const Function function = SpecialAttributes::of(call.node()).function;
  // The gradient of GELU needs this one, and should not need float64 for it.
  if (function == Erfcx) return erfcx_of(x);
  if (x.dtype() != DType::F64) return to_dtype(special(to_dtype(x, DType::F64), {function}), x.dtype());
  switch (function) {
    case Erfinv: return erfinv_of(x);
    case Ndtri: return ndtri_of(x);
    case LogNdtr: return log_ndtr_of(x);
    case Lgamma: return lgamma_of(x);
    case BesselJ0: return Bessel(0).j(x);
    case BesselJ1: return Bessel(1).j(x);
    case BesselY0: return Bessel(0).y(x);
    case BesselY1: return Bessel(1).y(x);
    case BesselI0e: return Bessel(0).scaled_i(x);
    case BesselI1e: return Bessel(1).scaled_i(x);
    case BesselK0e: return Bessel(0).scaled_k(x);
    case BesselK1e: return Bessel(1).scaled_k(x);
    default: throw Error::unsupported("ONNX has nothing like the Airy function");
  }
}

using Polynomial = OrthogonalPolynomialAttributes::Kind;

/// The polynomial of degree -1, with which `next_degree` gives that of degree 1.
Value before_first_degree(Polynomial kind, Value x) {
  if (kind == Polynomial::ChebyshevT) return x;
  return filled_like(x, kind == Polynomial::ChebyshevV ? 1 : kind == Polynomial::ChebyshevW ? -1 : 0);
}

Value next_degree(Polynomial kind, Value x, Value k, Value current, Value previous) {
  switch (kind) {
    case Polynomial::HermiteH: return (x * current - k * previous) * 2;
    case Polynomial::HermiteHe: return x * current - k * previous;
    case Polynomial::Laguerre: return ((k * 2 + 1 - x) * current - k * previous) / (k + 1);
    case Polynomial::Legendre: return ((k * 2 + 1) * x * current - k * previous) / (k + 1);
    default: return x * 2 * current - previous;
  }
}

Value write_orthogonal_polynomial(const Call& call) {
  const Value x = call.input();
  const Polynomial kind = OrthogonalPolynomialAttributes::of(call.node()).kind;
  constexpr double kLargestDegree = 1e8;
  const Value degree = call.checked(call.input(1), logical_not(greater(call.input(1), kLargestDegree)),
                                    "Check: a polynomial of that degree would take too long");
  const auto is_short = [&](Value k) { return less_equal(k + 1, degree); };
  const Values last = repeat_while(
      {scalar_like(x, 0), filled_like(x, 1), before_first_degree(kind, x)},
      [&](const Values& at) { return any_of(logical_and(is_short(at[0]), logical_not(is_nan(at[1])))); },
      [&](const Values& at) -> Values {
        return {at[0] + 1, where(is_short(at[0]), next_degree(kind, x, at[0], at[1], at[2]), at[1]), at[1]};
      });
  return where(greater(degree, -1), last[1], 0);
}

void add_special(RuleTable& table) {
  table.add("special", computed_in(DType::F32, write_special));
  table.add("polygamma", computed_in(DType::F64, write_polygamma));
  table.add("zeta", computed_in(DType::F64, write_zeta));
  table.add("orthogonal_polynomial", computed_in(DType::F64, write_orthogonal_polynomial));
}

const RuleGroup kSpecial(add_special);

}  // namespace
}  // namespace lockstep::writer
