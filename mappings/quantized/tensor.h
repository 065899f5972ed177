#pragma once

#include <string_view>

#include "mappings/table.h"
#include "ops/quantization/compose.h"

// PyTorch's quantized tensors. To the walk each is an object, so no mapping can take its codes for its values. It has
// `codes`, `scale` and `zero_point`, which are numbers, or with `axis` vectors along that.
namespace lockstep::quantized {

inline constexpr std::string_view kTensorClass = "quantized tensor";

bool is_quantized(const SourceValue& value);

/// The one scale and zero point of a tensor.
struct Grid {
  DType dtype = DType::U8;
  Expr scale;
  Expr zero_point;

  /// Throws unsupported for a tensor that has them for each channel.
  static Grid of(const SourceValue& tensor);
  /// The same dtype, with the scale and the zero point in two arguments.
  Grid given(Call& call, std::string_view scale_name = "output_scale",
             std::string_view zero_name = "output_zero_point") const;

  SourceValue holding(const SourceValue& codes) const;
  /// Rounds as PyTorch does.
  SourceValue quantize(Value x) const;
  /// Tensors side by side, as `join` puts their codes or their values.
  SourceValue joined(const SourceValues& tensors, const std::function<Value(const Values&)>& join) const;
};

/// An attribute of a quantized tensor or of packed weights. Throws unsupported where `object` is neither.
const SourceValue& part(const SourceValue& object, std::string_view name);

/// A quantized tensor as `dequantize` takes it, and its axis.
std::pair<ops::Quantized, int64_t> operands_of(const SourceValue& tensor);

/// In float32. Any other tensor is its own value.
Value dequantized(const SourceValue& tensor);

/// Another operator's result on the arguments of `call`, each passed through `change`, with the first as `first_name`.
SourceValue redirected(Call& call, std::string_view op, std::string_view first_name,
                       const std::function<SourceValue(const SourceValue&)>& change);

/// What PyTorch's ordinary operators do to quantized tensors.
MappingTable& overloads();

/// The mapping of an ordinary operator that is given a quantized tensor. Null where the call is none such, or only
/// moves the tensor in or out of a container. Throws unsupported where it has no mapping.
const Mapping* find_overload(const Call& call, bool is_builtin);

}  // namespace lockstep::quantized
