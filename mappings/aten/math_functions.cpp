#include <cmath>
#include <numbers>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "ops/special/ops.h"

namespace lockstep::aten {
namespace {

using Function = ops::SpecialAttributes::Function;
using Polynomial = ops::OrthogonalPolynomialAttributes::Kind;
using std::numbers::pi;

/// One native op, for which integers become floats.
Mapping native(Value (*real)(const ops::Operand&), Complex (*on_complex)(const Complex&) = nullptr) {
  return [=](Call& call) {
    const Value x = call.tensor_as("self", floating_dtype(call.result_type({"self"})));
    return is_complex(x.dtype()) && on_complex != nullptr ? on_complex(Complex::of(x)).joined() : real(x);
  };
}

Mapping composed(std::function<Value(Value)> function) {
  return [function = std::move(function)](Call& call) {
    const Operands in = Operands::floating(call, {name_at(call, 0)});
    return in.rounded(function(in[name_at(call, 0)]));
  };
}

Mapping composed_of_two(std::function<Value(Value, Value)> function) {
  return [function = std::move(function)](Call& call) {
    const Operands in = Operands::floating(call, {name_at(call, 0), name_at(call, 1)});
    const Value first = in[name_at(call, 0)];
    return in.rounded(function(first, in[name_at(call, 1)]));
  };
}

Value special_at(Function function, Value x) { return ops::special(x, {.function = function}); }

Mapping special(Function function) {
  return composed([function](Value x) { return special_at(function, x); });
}

/// A modified Bessel function from its scaled form, which is an I or a K.
Mapping unscaled_bessel(Function scaled) {
  const bool grows = scaled == Function::BesselI0e || scaled == Function::BesselI1e;
  return composed([=](Value x) { return special_at(scaled, x) * ops::exp(grows ? ops::abs(x) : -x); });
}

/// For a function that PyTorch's autograd takes for a constant.
Mapping without_gradient(Mapping mapping) {
  return [mapping = std::move(mapping)](Call& call) { return ops::detach(mapping(call).value()); };
}

Value exp2(const ops::Operand& x) { return ops::pow(2, x); }

Value angle(Call& call) {
  const Value x = call.tensor_as("self", floating_dtype(call.result_type({"self"})));
  if (is_complex(x.dtype())) return ops::atan2(imaginary_part(x), real_part(x));
  return ops::where(ops::is_nan(x), kNaN, ops::where(ops::less(x, 0), ops::scalar_like(x, pi), 0));
}

Value sine_over_argument(Value x) {
  const Value at_zero = ops::equal(x, 0);
  // The series has the right derivatives at 0, which a constant 1 has not.
  return ops::where(at_zero, 1 - x * x / 6, ops::sin(x) / ops::where(at_zero, 1, x));
}

Value sinc(Value x) { return sine_over_argument(x * pi); }

Value spherical_bessel_j0(Value x) { return ops::where(ops::equal(ops::abs(x), kInfinity), 0, sine_over_argument(x)); }

Value to_radians(Value degrees) { return degrees * (pi / 180); }

Value to_degrees(Value radians) { return radians * (180 / pi); }

Value ndtr(Value x) { return (1 + ops::erf(x * (1 / std::numbers::sqrt2))) * 0.5; }

Value digamma(Value x) { return ops::polygamma(x); }

/// Where `x` is 0, a number whose logarithm is finite in place of a `y` whose is not. NaN stays.
Value tamed(Value x, Value y, double pole) {
  const Value has_no_logarithm = ops::logical_or(ops::less_equal(y, pole), ops::equal(y, kInfinity));
  return ops::where(ops::logical_and(ops::equal(x, 0), has_no_logarithm), pole + 1, y);
}

Value xlogy(Value x, Value y) { return x * ops::log(tamed(x, y, 0)); }

Value xlog1py(Value x, Value y) { return x * ops::log1p(tamed(x, y, -1)); }

Value entr(Value x) { return ops::where(ops::less(x, 0), -kInfinity, -xlogy(x, x)); }

Value hypot(Value a, Value b) { return ops::hypot(a, b); }

Value atan2(Value a, Value b) { return ops::atan2(a, b); }

Value logaddexp(Value a, Value b) { return ops::log_add_exp(a, b); }

Value logaddexp2(Value a, Value b) {
  constexpr double kLn2 = std::numbers::ln2;
  return ops::log_add_exp(a * kLn2, b * kLn2) / kLn2;
}

Value zeta(Value x, Value q) {
  const Values both = broadcast_together({x, q});
  return ops::zeta(both[0], both[1]);
}

Mapping incomplete_gamma(bool upper) {
  return composed_of_two([upper](Value a, Value x) {
    const Values both = broadcast_together({a, x});
    return ops::incomplete_gamma(both[0], both[1], {.upper = upper});
  });
}

Mapping polynomial(Polynomial kind, bool shifted = false) {
  return without_gradient(composed_of_two([=](Value x, Value degree) {
    const Values both = broadcast_together({shifted ? x + x - 1 : x, degree});
    return ops::orthogonal_polynomial(both[0], both[1], {.kind = kind});
  }));
}

Value logit(Call& call) {
  const Operands in = Operands::floating(call, {"self"});
  const double margin = call.optional_real("eps").value_or(-1);
  Value p = in["self"];
  if (margin >= 0) p = ops::where(ops::less(p, margin), margin, ops::clamp(p, -kInfinity, 1 - in["eps"]));
  return in.rounded(ops::log(p / (1 - p)));
}

Value polygamma(Call& call) {
  const Operands in = Operands::floating(call, {"self"});
  return in.rounded(ops::polygamma(in["self"], {.order = call.integer("n")}));
}

Value mvlgamma(Call& call) {
  const int64_t p = call.integer("p");
  if (p < 1) throw Error::bad_input("mvlgamma needs a p of at least 1, not {}", p);
  const Operands in = Operands::floating(call, {"self"});
  const Value x = in["self"];
  const Value halves = ops::to_dtype(ops::indices(call.graph(), p), x.dtype()) * 0.5;
  const Value terms = special_at(Function::Lgamma, ops::unsqueezed(x, x.rank()) - halves);
  const auto dimension = static_cast<double>(p);
  return in.rounded(Reduced{{x.rank()}}.sum(terms) + dimension * (dimension - 1) / 4 * std::log(pi));
}

void add_elementary_functions(MappingTable& table) {
  table.declare(Trait::Tail, {"aten::sigmoid", "aten::special_expit"});

  table.add("aten::reciprocal", native(ops::reciprocal, complex::reciprocal));
  table.add("aten::sqrt", native(ops::sqrt, complex::sqrt));
  table.add("aten::rsqrt", native(ops::rsqrt, complex::rsqrt));
  table.add("aten::exp", native(ops::exp, complex::exp));
  table.add({"aten::exp2", "aten::special_exp2"}, native(exp2, complex::exp2));
  table.add({"aten::expm1", "aten::special_expm1"}, native(ops::expm1, complex::expm1));
  table.add("aten::log", native(ops::log, complex::log));
  table.add({"aten::log1p", "aten::special_log1p"}, native(ops::log1p, complex::log1p));
  table.add("aten::log2", native(ops::log2, complex::log2));
  table.add("aten::log10", native(ops::log10, complex::log10));
  table.add("aten::sin", native(ops::sin, complex::sin));
  table.add("aten::cos", native(ops::cos, complex::cos));
  table.add("aten::tan", native(ops::tan, complex::tan));
  table.add("aten::sinh", native(ops::sinh, complex::sinh));
  table.add("aten::cosh", native(ops::cosh, complex::cosh));
  table.add("aten::tanh", native(ops::tanh, complex::tanh));
  table.add({"aten::sigmoid", "aten::special_expit"}, native(ops::sigmoid, complex::sigmoid));
  table.add({"aten::asin", "aten::arcsin"}, native(ops::asin, complex::asin));
  table.add({"aten::acos", "aten::arccos"}, native(ops::acos, complex::acos));
  table.add({"aten::atan", "aten::arctan"}, native(ops::atan, complex::atan));
  table.add({"aten::asinh", "aten::arcsinh"}, native(ops::asinh, complex::asinh));
  table.add({"aten::acosh", "aten::arccosh"}, native(ops::acosh, complex::acosh));
  table.add({"aten::atanh", "aten::arctanh"}, native(ops::atanh, complex::atanh));
  table.add({"aten::atan2", "aten::arctan2"}, composed_of_two(atan2));
  table.add("aten::hypot", composed_of_two(hypot));
  table.add("aten::logaddexp", composed_of_two(logaddexp));
  table.add("aten::logaddexp2", composed_of_two(logaddexp2));
  table.add({"aten::xlogy", "aten::special_xlogy"}, composed_of_two(xlogy));
  table.add("aten::special_xlog1py", composed_of_two(xlog1py));
  table.add("aten::special_entr", composed(entr));
  table.add({"aten::logit", "aten::special_logit"}, logit);
  table.add({"aten::sinc", "aten::special_sinc"}, composed(sinc));
  table.add("aten::deg2rad", composed(to_radians));
  table.add("aten::rad2deg", composed(to_degrees));
  table.add("aten::angle", angle);
}

void add_error_and_gamma_functions(MappingTable& table) {
  table.declare(Trait::Tail, {"aten::erfc", "aten::special_erfc", "aten::special_ndtr", "aten::special_log_ndtr"});
  table.declare(Trait::Saturates, {"aten::erf", "aten::special_erf", "aten::tanh"});

  table.add({"aten::erf", "aten::special_erf"}, native(ops::erf));
  table.add({"aten::erfc", "aten::special_erfc"}, native(ops::erfc));
  table.add({"aten::erfinv", "aten::special_erfinv"}, special(Function::Erfinv));
  table.add("aten::special_erfcx", special(Function::Erfcx));
  table.add("aten::special_ndtr", composed(ndtr));
  table.add("aten::special_ndtri", special(Function::Ndtri));
  table.add("aten::special_log_ndtr", special(Function::LogNdtr));
  table.add({"aten::lgamma", "aten::special_gammaln"}, special(Function::Lgamma));
  table.add({"aten::mvlgamma", "aten::special_multigammaln"}, mvlgamma);
  table.add({"aten::digamma", "aten::special_digamma", "aten::special_psi"}, composed(digamma));
  table.add({"aten::polygamma", "aten::special_polygamma"}, polygamma);
  table.add({"aten::igamma", "aten::special_gammainc"}, incomplete_gamma(false));
  table.add({"aten::igammac", "aten::special_gammaincc"}, incomplete_gamma(true));
  table.add("aten::special_zeta", composed_of_two(zeta));
}

void add_bessel_functions(MappingTable& table) {
  table.add({"aten::i0", "aten::special_i0"}, unscaled_bessel(Function::BesselI0e));
  table.add("aten::special_i1", unscaled_bessel(Function::BesselI1e));
  table.add("aten::special_i0e", special(Function::BesselI0e));
  table.add("aten::special_i1e", special(Function::BesselI1e));

  table.add("aten::special_airy_ai", without_gradient(special(Function::AiryAi)));
  table.add("aten::special_bessel_j0", without_gradient(special(Function::BesselJ0)));
  table.add("aten::special_bessel_j1", without_gradient(special(Function::BesselJ1)));
  table.add("aten::special_bessel_y0", without_gradient(special(Function::BesselY0)));
  table.add("aten::special_bessel_y1", without_gradient(special(Function::BesselY1)));
  table.add("aten::special_spherical_bessel_j0", without_gradient(composed(spherical_bessel_j0)));
  table.add("aten::special_modified_bessel_i0", without_gradient(unscaled_bessel(Function::BesselI0e)));
  table.add("aten::special_modified_bessel_i1", without_gradient(unscaled_bessel(Function::BesselI1e)));
  table.add("aten::special_modified_bessel_k0", without_gradient(unscaled_bessel(Function::BesselK0e)));
  table.add("aten::special_modified_bessel_k1", without_gradient(unscaled_bessel(Function::BesselK1e)));
  table.add("aten::special_scaled_modified_bessel_k0", without_gradient(special(Function::BesselK0e)));
  table.add("aten::special_scaled_modified_bessel_k1", without_gradient(special(Function::BesselK1e)));
}

void add_polynomials(MappingTable& table) {
  table.add("aten::special_chebyshev_polynomial_t", polynomial(Polynomial::ChebyshevT));
  table.add("aten::special_chebyshev_polynomial_u", polynomial(Polynomial::ChebyshevU));
  table.add("aten::special_chebyshev_polynomial_v", polynomial(Polynomial::ChebyshevV));
  table.add("aten::special_chebyshev_polynomial_w", polynomial(Polynomial::ChebyshevW));
  table.add("aten::special_shifted_chebyshev_polynomial_t", polynomial(Polynomial::ChebyshevT, true));
  table.add("aten::special_shifted_chebyshev_polynomial_u", polynomial(Polynomial::ChebyshevU, true));
  table.add("aten::special_shifted_chebyshev_polynomial_v", polynomial(Polynomial::ChebyshevV, true));
  table.add("aten::special_shifted_chebyshev_polynomial_w", polynomial(Polynomial::ChebyshevW, true));
  table.add("aten::special_hermite_polynomial_h", polynomial(Polynomial::HermiteH));
  table.add("aten::special_hermite_polynomial_he", polynomial(Polynomial::HermiteHe));
  table.add("aten::special_laguerre_polynomial_l", polynomial(Polynomial::Laguerre));
  table.add("aten::special_legendre_polynomial_p", polynomial(Polynomial::Legendre));
}

const MappingGroup kElementaryFunctions(add_elementary_functions);
const MappingGroup kErrorAndGammaFunctions(add_error_and_gamma_functions);
const MappingGroup kBesselFunctions(add_bessel_functions);
const MappingGroup kPolynomials(add_polynomials);

}  // namespace
}  // namespace lockstep::aten
