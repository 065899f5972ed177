#include "parity/verdict/noise.h"

#include <algorithm>
#include <cmath>

#include "mappings/table.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

double median_magnitude(const Tensor& tensor) {
  std::vector<double> values = tensor.reals();
  for (double& value : values) value = std::isfinite(value) ? std::abs(value) : 0;
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace

/// SplitMix64.
uint64_t NoiseSource::next_bits() {
  uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// A quarter of the elements go up by one place, and a quarter down. Those whose lower bits are all alike stay: they
/// are small whole numbers, limits, infinities and NaN, which no rounding has made.
template <typename Bits>
void NoiseSource::move_last_bits(const Tensor& from, const Tensor& to) {
  constexpr auto kLast = static_cast<Bits>(sizeof(Bits) == 2 ? 0x7F : sizeof(Bits) == 4 ? 0xFFFF : 0xFFFFFFFF);
  constexpr int64_t kPerDraw = 32;
  const Bits* const source = from.data<Bits>();
  Bits* const target = to.data<Bits>();
  for (int64_t start = 0; start < from.count(); start += kPerDraw) {
    uint64_t random = next_bits();
    for (int64_t i = start, end = std::min(start + kPerDraw, from.count()); i < end; ++i, random >>= 2) {
      const Bits is_rounded = ((source[i] + 1) & kLast) > 1 ? ~Bits{0} : 0;
      target[i] = source[i] + (static_cast<Bits>((random & 1) - ((random >> 1) & 1)) & is_rounded);
    }
  }
}

Tensor NoiseSource::with_last_bits_moved(const Tensor& value) {
  const Tensor moved(value.dtype(), value.dims());
  const Tensor from = as_parts(value);
  if (is_half(from.dtype())) move_last_bits<uint16_t>(from, as_parts(moved));
  if (from.dtype() == DType::F32) move_last_bits<uint32_t>(from, as_parts(moved));
  if (from.dtype() == DType::F64) move_last_bits<uint64_t>(from, as_parts(moved));
  return moved;
}

Tensor NoiseSource::with_error(const Tensor& value, double epsilons, double least) {
  // Kernels for half precision work in float32.
  const double share = epsilons * std::min(epsilon_of(value.dtype()), epsilon_of(DType::F32));
  std::vector<double> values = real_values(value);
  for (double& element : values) {
    const double signed_unit = std::ldexp(static_cast<double>(next_bits() >> 11), -52) - 1;
    if (std::isfinite(element)) element += signed_unit * share * std::max(std::abs(element), least);
  }
  const Tensor result(value.dtype(), value.dims());
  convert_elements(DType::F64, values.data(), real_dtype(value.dtype()), result.data(), std::ssize(values));
  return result;
}

double NoiseSource::terms_of(const Intermediate& intermediate, const Tensor& value) const {
  int64_t operand = intermediate.sources.empty() ? largest_input_ : 0;
  for (const int64_t source : intermediate.sources) operand = std::max(operand, counts_.at(source));
  // A scan keeps its operand's sizes.
  const int64_t longest_axis = value.rank() == 0 ? 1 : std::ranges::max(value.dims());
  return static_cast<double>(operand > value.count() ? operand / value.count() : longest_axis);
}

std::vector<Tensor> NoiseSource::disturb_inputs(std::vector<Tensor> inputs, double coarsest_epsilon) {
  for (Tensor& input : inputs) {
    largest_input_ = std::max(largest_input_, input.count());
    if (is_inexact(input.dtype()) && epsilon_of(input.dtype()) <= coarsest_epsilon) input = with_last_bits_moved(input);
  }
  return inputs;
}

Tensor NoiseSource::disturb(const Intermediate& intermediate, const Tensor& value) {
  counts_.push_back(value.count());
  if (!is_inexact(value.dtype()) || intermediate.is_view || value.count() == 0) return value;
  Tensor moved = with_last_bits_moved(value);
  if (kind_ == Noise::Strict) return moved;
  // Each addition rounds a partial sum, and those errors add up as a random walk. In a transform to complex values
  // every result has the same terms.
  if (mapping_table().has(Trait::Sum, intermediate.origin.op)) {
    const double partial_sum =
        is_complex(value.dtype()) ? distance(value, value).reference_rms : median_magnitude(value);
    moved = with_error(moved, std::sqrt(terms_of(intermediate, value)) / 3, partial_sum);
  }
  if (mapping_table().has(Trait::Saturates, intermediate.origin.op)) return with_error(moved, 1, 0);
  return mapping_table().has(Trait::Tail, intermediate.origin.op) ? with_error(moved, 2, 1) : moved;
}

}  // namespace lockstep::parity
