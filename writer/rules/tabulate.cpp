#include "writer/rules/tabulate.h"

#include <cmath>
#include <numbers>

#include "ops/indexing/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

constexpr int64_t kPieces = 32;
constexpr int64_t kSingleTerms = 6;
constexpr int64_t kDoubleTerms = 12;
/// Half of the pieces of an endless range lie within this distance of its start.
constexpr double kMiddle = 4;

/// For each Chebyshev polynomial, its coefficient in each piece.
std::vector<std::vector<double>> chebyshev_series(double low, double high, int64_t terms, const RealMap& function) {
  std::vector<std::vector<double>> coefficients(terms, std::vector<double>(kPieces));
  const auto count = static_cast<double>(terms);
  for (int piece = 0; piece < kPieces; ++piece) {
    for (int node = 0; node < terms; ++node) {
      const double angle = std::numbers::pi * (node + 0.5) / count;
      const double value = function(low + (high - low) * (piece + (1 + std::cos(angle)) / 2) / kPieces);
      for (int k = 0; k < terms; ++k) coefficients[k][piece] += value * std::cos(k * angle) * (k == 0 ? 1 : 2) / count;
    }
  }
  return coefficients;
}

}  // namespace

Value tabulated(Value x, double low, double high, const RealMap& function) {
  const auto series = chebyshev_series(low, high, x.dtype() == DType::F64 ? kDoubleTerms : kSingleTerms, function);
  const Value place = (x - low) * (kPieces / (high - low));
  const Value piece = where(greater(place, 0), minimum(floor(place), kPieces - 1), 0);
  const Value index = to_dtype(piece, DType::I64);
  const auto coefficient = [&](size_t k) {
    return take(x.graph().constant(Tensor::from_reals(x.dtype(), {kPieces}, series[k])), index);
  };
  // Clenshaw's recurrence.
  const Value t = (place - piece) * 2 - 1;
  Value later = scalar_like(x, 0);
  Value sum = coefficient(series.size() - 1);
  for (size_t k = series.size() - 2; k > 0; --k) later = std::exchange(sum, coefficient(k) + t * 2 * sum - later);
  return coefficient(0) + t * sum - later;
}

Value tabulated_from(Value x, double low, const RealMap& function) {
  return tabulated(kMiddle / (x + (kMiddle - low)), 0, 1,
                   [&](double t) { return function(kMiddle / t - (kMiddle - low)); });
}

}  // namespace lockstep::writer
