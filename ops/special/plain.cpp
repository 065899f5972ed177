#include "ops/plain.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "ops/special/rules.h"

namespace lockstep::ops {
namespace {

namespace cephes = Eigen::numext;
using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

bool is_pole_of_gamma(double x) { return x <= 0 && x == std::floor(x); }

double normal_quantile(double p) { return p >= 0 && p <= 1 ? cephes::ndtri(p) : kNaN; }

double erfinv(double x) {
  const double estimate = std::copysign(normal_quantile((1 - std::fabs(x)) / 2) / sqrt2, x);
  if (std::fabs(x) > 0.5) return estimate;
  // 1 - |x| has lost the low bits of a small x. A step of Newton's method brings them back.
  return estimate - (std::erf(estimate) - x) * std::exp(estimate * estimate) / (2 * inv_sqrtpi);
}

double erfcx(double x) {
  constexpr double kBeforeUnderflow = 25;
  if (x < kBeforeUnderflow) return std::exp(x * x) * std::erfc(x);
  double series = 1;
  for (int k = 13; k > 0; k -= 2) series = 1 - k * series / (2 * x * x);
  return series * inv_sqrtpi / x;
}

double log_ndtr(double x) {
  const double t = x / sqrt2;
  return x < -1 ? std::log(erfcx(-t) / 2) - t * t : std::log1p(-std::erfc(t) / 2);
}

double horner(std::initializer_list<double> coefficients, double x) {
  double sum = 0;
  for (const double coefficient : coefficients) sum = sum * x + coefficient;
  return sum;
}

/// Cephes' approximation far below zero, as PyTorch has it: the denominators lack their leading terms, which puts it
/// up to 3e-6 off the true function.
double oscillating_airy_ai(double x) {
  const double phase = -2 * x * std::sqrt(-x) / 3;
  const double u = 1 / (phase * phase);
  const double in_phase = horner({-1.31696323418331795e-1, -6.26456544431912370e-1, -6.93158036036933542e-1,
                                  -2.79779981545119125e-1, -4.91900132609500318e-2, -4.06265923594885404e-3,
                                  -1.59276496239262096e-4, -2.77649108155232921e-6, -1.67787698489114634e-8},
                                 u) /
                          horner({1.33560420706553244e1, 3.26825032795224614e1, 2.67367040941499555e1,
                                  9.18707402907259626, 1.47529146771666415, 1.15687173795188044e-1,
                                  4.40291641615211204e-3, 7.54720348287414297e-5, 4.51850092970580378e-7},
                                 u);
  const double in_quadrature =
      horner({1.97339932091685679e-2, 3.91103029615688277e-1, 1.06579897599595591, 9.39169229816650230e-1,
              3.51465656105547619e-1, 6.33888919628925491e-2, 5.85804113048388459e-3, 2.82851600836737020e-4,
              6.98793669997260967e-6, 8.11789239554389293e-8, 3.41551784765923618e-10},
             u) /
      horner({9.30892908077441975, 1.98352928718312140e1, 1.55646628932864613e1, 5.47686069422975498,
              9.54293611618961884e-1, 8.64580826352392193e-2, 4.12656523824222607e-3, 1.01259085116509136e-4,
              1.17166733214413522e-6, 4.91834570062930016e-9},
             u);
  const double angle = phase + pi / 4;
  return inv_sqrtpi / std::sqrt(std::sqrt(-x)) *
         (std::sin(angle) * (1 + u * in_phase) - std::cos(angle) * in_quadrature / phase);
}

double airy_ai(double x) {
  constexpr double kOscillating = -2.09;
  constexpr double kAtZero = 0.3550280538878172;
  constexpr double kUnderflow = 105;
  if (!std::isfinite(x)) return kNaN;
  if (x > kUnderflow) return 0;
  if (x < kOscillating) return oscillating_airy_ai(x);
  if (std::fabs(x) < std::numeric_limits<double>::epsilon()) return kAtZero;
  const double root = std::sqrt(std::fabs(x));
  const double phase = 2 * root * root * root / 3;
  if (x > 0) return root / (pi * std::numbers::sqrt3) * std::cyl_bessel_k(1.0 / 3, phase);
  return root / 2 * (std::cyl_bessel_j(1.0 / 3, phase) - std::cyl_neumann(1.0 / 3, phase) / std::numbers::sqrt3);
}

double evaluate(SpecialAttributes::Function function, double x) {
  using enum SpecialAttributes::Function;
  switch (function) {
    case Erfinv: return erfinv(x);
    case Erfcx: return erfcx(x);
    case Ndtri: return normal_quantile(x);
    case LogNdtr: return log_ndtr(x);
    case Lgamma: return cephes::lgamma(x);
    case AiryAi: return airy_ai(x);
    case BesselJ0: return cephes::bessel_j0(x);
    case BesselJ1: return cephes::bessel_j1(x);
    case BesselY0: return x == 0 ? -kInfinity : (x < 0 ? kNaN : cephes::bessel_y0(x));
    case BesselY1: return x == 0 ? -kInfinity : (x < 0 ? kNaN : cephes::bessel_y1(x));
    case BesselI0e: return cephes::bessel_i0e(x);
    case BesselI1e: return cephes::bessel_i1e(x);
    case BesselK0e: return x == 0 ? kInfinity : (x < 0 ? kNaN : cephes::bessel_k0e(x));
    case BesselK1e: return x == 0 ? kInfinity : (x < 0 ? kNaN : cephes::bessel_k1e(x));
  }
  throw Error::internal("unknown special function {}", static_cast<int>(function));
}

double hurwitz_zeta(double x, double q) {
  if (x > 1 && q == kInfinity) return kNaN;  // PyTorch's series divides 0 by 0 there.
  return x > 1 && is_pole_of_gamma(q) ? kInfinity : cephes::zeta(x, q);
}

double polygamma_at(int64_t order, double x) {
  if (order == 0) return x == 0 ? std::copysign(kInfinity, -x) : cephes::digamma(x);
  const auto n = static_cast<double>(order);
  const double factorial = std::exp(cephes::lgamma(n + 1));  // rounded as PyTorch rounds it
  return (order % 2 == 0 ? -1 : 1) * factorial * hurwitz_zeta(n + 1, x);
}

double incomplete_gamma_at(double a, double x, bool upper) {
  // Cephes cuts its series short beyond this, where the cube root of a gamma variable is as good as normal.
  constexpr double kNearlyNormal = 3e4;
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == kInfinity))) return kNaN;
  if (a == 0 || x == kInfinity) return upper ? 0 : 1;
  if (x == 0 || a == kInfinity) return upper ? 1 : 0;
  if (a < kNearlyNormal) return upper ? cephes::igammac(a, x) : cephes::igamma(a, x);
  const double deviations = (std::cbrt(x / a) - 1 + 1 / (9 * a)) * 3 * std::sqrt(a);
  return std::erfc((upper ? deviations : -deviations) / sqrt2) / 2;
}

using Polynomial = OrthogonalPolynomialAttributes::Kind;

double of_first_degree(Polynomial kind, double x) {
  switch (kind) {
    case Polynomial::ChebyshevU:
    case Polynomial::HermiteH: return 2 * x;
    case Polynomial::ChebyshevV: return 2 * x - 1;
    case Polynomial::ChebyshevW: return 2 * x + 1;
    case Polynomial::Laguerre: return 1 - x;
    default: return x;
  }
}

/// The polynomial of degree k + 1, from those of degrees k and k - 1.
double of_next_degree(Polynomial kind, double x, double k, double current, double previous) {
  switch (kind) {
    case Polynomial::HermiteH: return 2 * (x * current - k * previous);
    case Polynomial::HermiteHe: return x * current - k * previous;
    case Polynomial::Laguerre: return ((2 * k + 1 - x) * current - k * previous) / (k + 1);
    case Polynomial::Legendre: return ((2 * k + 1) * x * current - k * previous) / (k + 1);
    default: return 2 * x * current - previous;
  }
}

double polynomial_at(Polynomial kind, double x, double degree) {
  constexpr double kLargestDegree = 1e8;
  if (degree > kLargestDegree) throw Error::bad_input("a polynomial of degree {} would take too long", degree);
  if (!(degree >= 1)) return degree > -1 ? 1 : 0;
  double previous = 1;
  double current = of_first_degree(kind, x);
  for (int64_t k = 1; k < static_cast<int64_t>(degree) && !std::isnan(current); ++k) {
    previous = std::exchange(current, of_next_degree(kind, x, static_cast<double>(k), current, previous));
  }
  return current;
}

/// `function` takes the elements of the first and the last operand.
void map_elements(const KernelCall& call, const std::function<double(double, double)>& function) {
  const Reader<double> first(call.inputs().front());
  const Reader<double> last(call.inputs().back());
  const Writer<double> y(call.output());
  for (int64_t i = 0; i < call.output().count(); ++i) y[i] = function(first[i], last[i]);
}

}  // namespace

void special_plain(const KernelCall& call, const SpecialAttributes& attributes) {
  map_elements(call, [&](double x, double /*x*/) { return evaluate(attributes.function, x); });
}

void polygamma_plain(const KernelCall& call, const PolygammaAttributes& attributes) {
  map_elements(call, [&](double x, double /*x*/) { return polygamma_at(attributes.order, x); });
}

void zeta_plain(const KernelCall& call) { map_elements(call, hurwitz_zeta); }

void incomplete_gamma_plain(const KernelCall& call, const IncompleteGammaAttributes& attributes) {
  map_elements(call, [&](double a, double x) { return incomplete_gamma_at(a, x, attributes.upper); });
}

void orthogonal_polynomial_plain(const KernelCall& call, const OrthogonalPolynomialAttributes& attributes) {
  map_elements(call, [&](double x, double degree) { return polynomial_at(attributes.kind, x, degree); });
}

}  // namespace lockstep::ops
