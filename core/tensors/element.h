#pragma once

#include <cstdint>
#include <type_traits>

#include "core/error.h"
#include "core/tensors/dtype.h"

// The C++ type of each real dtype's elements.
namespace lockstep {

/// Storage for IEEE binary16. Arithmetic goes through float.
struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  /// Rounds once, to the nearest and ties to even.
  explicit Float16(double value);
  explicit operator float() const;
};

/// Storage for bfloat16. Arithmetic goes through float.
struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  /// Rounds once, to the nearest and ties to even.
  explicit BFloat16(double value);
  explicit operator float() const;
};

/// `value` after a round trip through a floating dtype.
double round_to(DType dtype, double value);

/// Calls `visitor(std::type_identity<T>{})` with the element type of a real dtype.
template <typename Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::Bool: return visitor(std::type_identity<bool>{});
    case DType::U8: return visitor(std::type_identity<uint8_t>{});
    case DType::U16: return visitor(std::type_identity<uint16_t>{});
    case DType::U32: return visitor(std::type_identity<uint32_t>{});
    case DType::U64: return visitor(std::type_identity<uint64_t>{});
    case DType::I8: return visitor(std::type_identity<int8_t>{});
    case DType::I16: return visitor(std::type_identity<int16_t>{});
    case DType::I32: return visitor(std::type_identity<int32_t>{});
    case DType::I64: return visitor(std::type_identity<int64_t>{});
    case DType::F16: return visitor(std::type_identity<Float16>{});
    case DType::BF16: return visitor(std::type_identity<BFloat16>{});
    case DType::F32: return visitor(std::type_identity<float>{});
    case DType::F64: return visitor(std::type_identity<double>{});
    default: throw Error::internal("{} has no real element type", dtype);
  }
}

template <typename T>
consteval DType dtype_of() {
  for (const DType dtype : kAllDTypes) {
    if (visit_dtype(dtype, []<typename U>(std::type_identity<U>) { return std::is_same_v<T, U>; })) return dtype;
  }
  throw Error::internal("not an element type");
}

}  // namespace lockstep
