#include "core/graph/tensor_type.h"

#include <algorithm>

#include "core/error.h"

namespace lockstep {

Shape to_shape(const Dims& dims) { return {dims.begin(), dims.end()}; }

Dims to_dims(const Shape& shape) {
  Dims dims;
  dims.reserve(shape.size());
  for (const Expr& size : shape) dims.push_back(size.integer());
  return dims;
}

bool is_constant(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Expr& size) { return size.is_constant(); });
}

bool identical(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Expr& x, const Expr& y) { return identical(x, y); });
}

Expr same_shape(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return false;
  Expr same = true;
  for (size_t axis = 0; axis < a.size(); ++axis) same = same && eq(a[axis], b[axis]);
  return same;
}

Expr product(const Shape& shape) {
  Expr count = 1;
  for (const Expr& size : shape) count = count * size;
  return count;
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    throw Error::bad_input("axis {} is out of range for a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

std::vector<int64_t> normalize_axes(const std::vector<int64_t>& axes, int64_t rank) {
  std::vector<int64_t> normalized;
  for (const int64_t given : axes) {
    const int64_t axis = normalize_axis(given, rank);
    if (std::count(normalized.begin(), normalized.end(), axis) > 0) {
      throw Error::bad_input("axis {} appears more than once in {}", axis, axes);
    }
    normalized.push_back(axis);
  }
  return normalized;
}

std::vector<int64_t> axis_range(int64_t first, int64_t end) {
  std::vector<int64_t> axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

TensorType type_of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.dims())}; }

std::string to_string(const TensorType& type) { return to_string(type.dtype) + to_string(type.shape); }

}  // namespace lockstep
