#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/tensors/dtype.h"

// ONNX's codes for element types: `TensorProto.DataType`.
namespace lockstep::onnx {

std::optional<DType> find_dtype(int64_t code);
/// Throws unsupported for a type that Lockstep lacks.
DType dtype_from_code(int64_t code);
int64_t code_of(DType dtype);
/// "float8e4m3fn"
std::string element_type_name(int64_t code);

/// An integer of fewer than 8 bits. The reader widens constants of such a type to a byte each, for the operators
/// that only look at their values.
struct PackedInteger {
  int bits = 0;
  DType widened = DType::U8;

  IntegerLimits limits() const;
};
std::optional<PackedInteger> find_packed_integer(int64_t code);

}  // namespace lockstep::onnx
