#include <numbers>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/special/rules.h"

namespace lockstep::ops {
namespace {

using Function = SpecialAttributes::Function;
using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

/// y / x for a Bessel function `y` of order 1, whose slope at 0 is one half.
Value over_argument(Value y, Value x) {
  const Value at_zero = equal(x, 0);
  return where(at_zero, 0.5, y / where(at_zero, 1, x));
}

Value slope(Function function, Value x, Value y) {
  const auto at_x = [&](Function other) { return special(x, {.function = other}); };
  switch (function) {
    case Function::Erfinv: return exp(y * y) / (2 * inv_sqrtpi);
    case Function::Erfcx: return (x * y - inv_sqrtpi) * 2;
    case Function::Ndtri: return exp(y * y * 0.5) * (sqrt2 / inv_sqrtpi);
    case Function::LogNdtr: return exp(x * x * -0.5 - y) * (inv_sqrtpi / sqrt2);
    case Function::Lgamma: return polygamma(x);
    case Function::BesselJ0: return -at_x(Function::BesselJ1);
    case Function::BesselJ1: return at_x(Function::BesselJ0) - over_argument(y, x);
    case Function::BesselY0: return -at_x(Function::BesselY1);
    case Function::BesselY1: return at_x(Function::BesselY0) - y / x;
    case Function::BesselI0e: return at_x(Function::BesselI1e) - sign(x) * y;
    case Function::BesselI1e: return at_x(Function::BesselI0e) - sign(x) * y - over_argument(y, x);
    case Function::BesselK0e: return y - at_x(Function::BesselK1e);
    case Function::BesselK1e: return y - at_x(Function::BesselK0e) - y / x;
    case Function::AiryAi: break;
  }
  throw Error::unsupported("airy_ai has no gradient rule");
}

}  // namespace

Gradients special_gradient(const GradientCall& call, const SpecialAttributes& attributes) {
  return {call.upstream() * slope(attributes.function, call.input(), call.output())};
}

Gradients polygamma_gradient(const GradientCall& call, const PolygammaAttributes& attributes) {
  return {call.upstream() * polygamma(call.input(), {.order = attributes.order + 1})};
}

Gradients zeta_gradient(const GradientCall& call) {
  if (call.wants(0)) throw Error::unsupported("zeta has no gradient rule for its exponent");
  const Value x = call.input(0);
  return {Value(), call.upstream() * -x * zeta(x + 1, call.input(1))};
}

Gradients incomplete_gamma_gradient(const GradientCall& call, const IncompleteGammaAttributes& attributes) {
  if (call.wants(0)) throw Error::unsupported("incomplete_gamma has no gradient rule for its first operand");
  const Value a = call.input(0);
  const Value x = call.input(1);
  const Value density = exp((a - 1) * log(x) - x - special(a, {.function = Function::Lgamma}));
  return {Value(), call.upstream() * (attributes.upper ? -density : density)};
}

}  // namespace lockstep::ops
