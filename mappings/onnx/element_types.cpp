#include "mappings/onnx/element_types.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/error.h"

namespace lockstep::onnx {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype = std::nullopt;
  std::optional<PackedInteger> packed = std::nullopt;
};

/// By code.
constexpr std::array kElementTypes = {
    ElementType{"undefined"},
    ElementType{"float", DType::F32},
    ElementType{"uint8", DType::U8},
    ElementType{"int8", DType::I8},
    ElementType{"uint16", DType::U16},
    ElementType{"int16", DType::I16},
    ElementType{"int32", DType::I32},
    ElementType{"int64", DType::I64},
    ElementType{"string"},
    ElementType{"bool", DType::Bool},
    ElementType{"float16", DType::F16},
    ElementType{"double", DType::F64},
    ElementType{"uint32", DType::U32},
    ElementType{"uint64", DType::U64},
    ElementType{"complex64", DType::C64},
    ElementType{"complex128", DType::C128},
    ElementType{"bfloat16", DType::BF16},
    ElementType{"float8e4m3fn"},
    ElementType{"float8e4m3fnuz"},
    ElementType{"float8e5m2"},
    ElementType{"float8e5m2fnuz"},
    ElementType{.name = "uint4", .packed = PackedInteger{4, DType::U8}},
    ElementType{.name = "int4", .packed = PackedInteger{4, DType::I8}},
    ElementType{"float4e2m1"},
    ElementType{"float8e8m0"},
    ElementType{.name = "uint2", .packed = PackedInteger{2, DType::U8}},
    ElementType{.name = "int2", .packed = PackedInteger{2, DType::I8}},
};

ElementType element_type(int64_t code) {
  return code >= 0 && code < std::ssize(kElementTypes) ? kElementTypes.at(code) : ElementType{};
}

}  // namespace

std::optional<DType> find_dtype(int64_t code) { return element_type(code).dtype; }

DType dtype_from_code(int64_t code) {
  if (const auto dtype = find_dtype(code)) return *dtype;
  throw Error::unsupported("Lockstep has no tensors of ONNX's element type {}", element_type_name(code));
}

int64_t code_of(DType dtype) {
  return std::ranges::find(kElementTypes, std::optional(dtype), &ElementType::dtype) - kElementTypes.begin();
}

std::string element_type_name(int64_t code) {
  const std::string_view name = element_type(code).name;
  return name.empty() ? to_string(code) : std::string(name);
}

IntegerLimits PackedInteger::limits() const {
  const int64_t count = int64_t{1} << bits;
  return is_unsigned(widened) ? IntegerLimits{0, count - 1} : IntegerLimits{-count / 2, count / 2 - 1};
}

std::optional<PackedInteger> find_packed_integer(int64_t code) { return element_type(code).packed; }

}  // namespace lockstep::onnx
