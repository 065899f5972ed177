#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

enum class DType : uint8_t { Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64, C128 };

inline constexpr std::array kAllDTypes = {DType::Bool, DType::U8,  DType::U16, DType::U32, DType::U64,
                                          DType::I8,   DType::I16, DType::I32, DType::I64, DType::F16,
                                          DType::BF16, DType::F32, DType::F64, DType::C64, DType::C128};

constexpr bool is_unsigned(DType dtype) { return dtype >= DType::U8 && dtype <= DType::U64; }
/// Signed or unsigned; bool is neither.
constexpr bool is_integer(DType dtype) { return dtype >= DType::U8 && dtype <= DType::I64; }
/// Real floating point; complex is not.
constexpr bool is_floating(DType dtype) { return dtype >= DType::F16 && dtype <= DType::F64; }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
constexpr bool is_complex(DType dtype) { return dtype == DType::C64 || dtype == DType::C128; }

/// Bytes per element.
int64_t size_of(DType dtype);

/// "f32"
std::string to_string(DType dtype);

/// Reads "f32" or PyTorch's "float32", "float" and "torch.float32", in any letter case.
std::optional<DType> parse_dtype(std::string_view name);

/// The dtype of a complex number's parts; any other dtype is its own.
DType real_dtype(DType dtype);

/// Limits of a floating dtype.
struct FloatLimits {
  double epsilon;
  double smallest_normal;
  double largest;
};
FloatLimits float_limits(DType dtype);

/// Limits of bool or an integer dtype. The largest u64 is cut to the largest i64.
struct IntegerLimits {
  int64_t lowest;
  int64_t largest;
};
IntegerLimits integer_limits(DType dtype);

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= bit(dtype);
  }

  constexpr bool contains(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  std::vector<DType> list() const;

 private:
  static constexpr uint32_t bit(DType dtype) { return 1U << static_cast<unsigned>(dtype); }

  uint32_t bits_ = 0;
};

}  // namespace lockstep
