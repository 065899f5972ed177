#include "core/tensors/dtype.h"

#include <algorithm>
#include <cctype>
#include <limits>

#include "core/error.h"

namespace lockstep {
namespace {

struct DTypeFacts {
  int64_t bytes;
  /// Lockstep's name, then PyTorch's.
  std::array<std::string_view, 3> names;
};

constexpr std::array<DTypeFacts, kAllDTypes.size()> kFacts = {{
    {1, {"bool"}},
    {1, {"u8", "uint8"}},
    {2, {"u16", "uint16"}},
    {4, {"u32", "uint32"}},
    {8, {"u64", "uint64"}},
    {1, {"i8", "int8"}},
    {2, {"i16", "int16", "short"}},
    {4, {"i32", "int32", "int"}},
    {8, {"i64", "int64", "long"}},
    {2, {"f16", "float16", "half"}},
    {2, {"bf16", "bfloat16"}},
    {4, {"f32", "float32", "float"}},
    {8, {"f64", "float64", "double"}},
    {8, {"c64", "complex64", "cfloat"}},
    {16, {"c128", "complex128", "cdouble"}},
}};

const DTypeFacts& facts(DType dtype) { return kFacts.at(static_cast<size_t>(dtype)); }

template <typename T>
FloatLimits limits_of() {
  return {std::numeric_limits<T>::epsilon(), std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
}

}  // namespace

int64_t size_of(DType dtype) { return facts(dtype).bytes; }

std::string to_string(DType dtype) { return std::string(facts(dtype).names[0]); }

std::optional<DType> parse_dtype(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (lower.starts_with("torch.")) lower.erase(0, 6);
  if (lower.empty()) return std::nullopt;
  for (const DType dtype : kAllDTypes) {
    const auto& names = facts(dtype).names;
    if (std::find(names.begin(), names.end(), lower) != names.end()) return dtype;
  }
  return std::nullopt;
}

DType real_dtype(DType dtype) { return dtype == DType::C64 ? DType::F32 : dtype == DType::C128 ? DType::F64 : dtype; }

FloatLimits float_limits(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::F16: return {0x1p-10, 0x1p-14, 65504};
    case DType::BF16: return {0x1p-7, 0x1p-126, 0x1.fep127};
    case DType::F32: return limits_of<float>();
    case DType::F64: return limits_of<double>();
    default: throw Error::internal("{} is not a floating dtype", dtype);
  }
}

IntegerLimits integer_limits(DType dtype) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  if (dtype == DType::Bool) return {0, 1};
  if (!is_integer(dtype)) throw Error::internal("{} is not an integer dtype", dtype);
  const int64_t unused_bits = 64 - 8 * size_of(dtype);
  if (is_unsigned(dtype)) return {0, kLargest >> std::max<int64_t>(unused_bits - 1, 0)};
  return {-(kLargest >> unused_bits) - 1, kLargest >> unused_bits};
}

std::vector<DType> DTypeSet::list() const {
  std::vector<DType> members;
  for (const DType dtype : kAllDTypes) {
    if (contains(dtype)) members.push_back(dtype);
  }
  return members;
}

}  // namespace lockstep
