#include "core/tensors/element.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace lockstep {
namespace {

/// The bits of the nearest 16-bit float that has `kMantissa` stored bits.
template <int kMantissa>
uint16_t narrow(double value) {
  constexpr int kBias = (1 << (14 - kMantissa)) - 1;
  constexpr uint64_t kInfinity = 0x7FFF >> kMantissa << kMantissa;
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = bits >> 63 << 15;
  if (std::isnan(value)) return static_cast<uint16_t>(sign | kInfinity | 1U << (kMantissa - 1));

  const int exponent = static_cast<int>(bits >> 52 & 0x7FF) - 1023 + kBias;
  const int dropped = 52 - kMantissa + std::max(1 - exponent, 0);  // A subnormal keeps fewer bits.
  if (dropped > 53) return static_cast<uint16_t>(sign);
  const uint64_t significand = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
  const uint64_t rounded = (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  // The leading one of `rounded`, and any carry out of it, add to the exponent.
  const uint64_t magnitude = (static_cast<uint64_t>(std::max(exponent - 1, 0)) << kMantissa) + rounded;
  return static_cast<uint16_t>(sign | std::min(magnitude, kInfinity));
}

}  // namespace

Float16::Float16(double value) : bits(narrow<10>(value)) {}

Float16::operator float() const {
  const uint32_t magnitude = bits & 0x7FFFU;
  float value = 0;
  if (magnitude < 0x400) {
    value = static_cast<float>(magnitude) * 0x1p-24F;
  } else {
    value = std::bit_cast<float>((magnitude << 13) + ((magnitude >= 0x7C00 ? 224U : 112U) << 23));
  }
  return (bits & 0x8000) != 0 ? -value : value;
}

BFloat16::BFloat16(double value) : bits(narrow<7>(value)) {}

BFloat16::operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

double round_to(DType dtype, double value) {
  switch (real_dtype(dtype)) {
    case DType::F16: return static_cast<float>(Float16(value));
    case DType::BF16: return static_cast<float>(BFloat16(value));
    case DType::F32: return static_cast<float>(value);
    case DType::F64: return value;
    default: throw Error::internal("{} is not a floating dtype", dtype);
  }
}

}  // namespace lockstep
