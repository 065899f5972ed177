#include "runtime/planning/window.h"

#include <numeric>

#include "ops/build.h"
#include "ops/indexing/ops.h"

namespace lockstep {

Window::Window(Value base)
    : base_(base), alignment_(element_count(base.dims())), dims_(base.dims()), strides_(dense_strides(dims_)) {}

Window Window::sliced(const Shape& starts, const Dims& steps, const Dims& sizes) const {
  Window window = *this;
  window.dims_ = sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (dims_[axis] == 1) continue;
    const Expr& start = starts[axis];
    window.offset_ = window.offset_ + start * strides_[axis];
    window.alignment_ = std::gcd(window.alignment_, strides_[axis] * (start.is_constant() ? start.integer() : 1));
    // A step that is never taken may be as large as any integer.
    if (sizes[axis] > 1) window.strides_[axis] *= steps[axis];
  }
  return window;
}

Window Window::permuted(const std::vector<int64_t>& order) const {
  Window window = *this;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    window.dims_[axis] = dims_[order[axis]];
    window.strides_[axis] = strides_[order[axis]];
  }
  return window;
}

std::optional<Window> Window::reshaped(const Dims& dims) const {
  Window window = *this;
  window.dims_ = dims;
  window.strides_.assign(dims.size(), 0);
  size_t own = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) continue;
    while (dims_[own] == 1) ++own;
    if (dims_[own] != dims[axis]) return std::nullopt;
    window.strides_[axis] = strides_[own++];
  }
  return window;
}

bool Window::operator==(const Window& other) const {
  if (base_ != other.base_ || !identical(offset_, other.offset_) || dims_ != other.dims_) return false;
  for (size_t axis = 0; axis < dims_.size(); ++axis) {
    if (dims_[axis] > 1 && strides_[axis] != other.strides_[axis]) return false;
  }
  return true;
}

std::optional<int64_t> Window::start_of_run() const {
  const Dims dense = dense_strides(dims_);
  for (size_t axis = 0; axis < dims_.size(); ++axis) {
    if (dims_[axis] > 1 && strides_[axis] != dense[axis]) return std::nullopt;
  }
  return is_fixed() ? std::optional(offset_.integer()) : std::nullopt;
}

int64_t Window::row_length() const {
  int64_t adjacent = 1;
  size_t axis = dims_.size();
  for (; axis > 0 && (dims_[axis - 1] == 1 || strides_[axis - 1] == adjacent); --axis) adjacent *= dims_[axis - 1];
  int64_t length = std::gcd(adjacent, alignment_);
  while (axis-- > 0) {
    if (dims_[axis] > 1) length = std::gcd(length, strides_[axis]);
  }
  return length;
}

Value Window::base_as_rows() const {
  return ops::reshaped(base_, {element_count(base_.dims()) / row_length(), row_length()});
}

Value Window::rows_from(Value first) const {
  if (row_count() == 1) return ops::reshaped(first, {1});
  const int64_t length = row_length();
  std::vector<int64_t> rows(row_count());
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    int64_t rest = row * length;
    for (size_t axis = dims_.size(); axis-- > 0; rest /= dims_[axis]) rows[row] += rest % dims_[axis] * strides_[axis];
    rows[row] /= length;
  }
  return first.graph().constant(Tensor::from_integers(DType::I64, {std::ssize(rows)}, rows)) + first;
}

Value Window::read(Value first) const {
  return ops::reshaped(ops::take(base_as_rows(), rows_from(first)), to_shape(dims_));
}

Value Window::write(Value first, Value part) const {
  const Value rows = ops::reshaped(part, {row_count(), row_length()});
  return ops::reshaped(ops::put(base_as_rows(), rows_from(first), rows), base_.shape());
}

}  // namespace lockstep
