#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/sizes/expr.h"
#include "core/tensors/dtype.h"
#include "core/tensors/tensor.h"

namespace lockstep {

/// Sizes that may be symbolic, outermost first.
using Shape = std::vector<Expr>;

Shape to_shape(const Dims& dims);
/// Throws where a size is still symbolic.
Dims to_dims(const Shape& shape);
bool is_constant(const Shape& shape);
bool identical(const Shape& a, const Shape& b);
/// The condition that two shapes are equal.
Expr same_shape(const Shape& a, const Shape& b);
Expr product(const Shape& shape);

/// `axis` counted from the front. Throws bad input where it is outside [-rank, rank).
int64_t normalize_axis(int64_t axis, int64_t rank);
/// The same for a list, whose order is kept. Throws bad input where an axis repeats.
std::vector<int64_t> normalize_axes(const std::vector<int64_t>& axes, int64_t rank);
/// first, first + 1, ..., end - 1
std::vector<int64_t> axis_range(int64_t first, int64_t end);

/// What is known of a tensor at conversion: its dtype and rank, and each size as an expression.
struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  /// A negative axis counts from the end.
  const Expr& size(int64_t axis) const { return shape[normalize_axis(axis, rank())]; }
};
using TensorTypes = std::vector<TensorType>;

TensorType type_of(const Tensor& tensor);

/// "f32[batch,3,224,224]"
std::string to_string(const TensorType& type);

}  // namespace lockstep
