#pragma once

#include <cstdint>
#include <exception>
#include <type_traits>

#include "core/tensors/element.h"
#include "ops/kernel.h"

// What plain kernels share. They compute in the widest type of their kind (double or int64_t) and round
// once at the end, so one short loop serves every dtype.
namespace lockstep::ops {

/// A tensor's elements as `T`. An optional operand that was left out is false.
template <typename T>
class Reader {
 public:
  explicit Reader(const Tensor& tensor) : wide_(tensor ? tensor.to(dtype_of<T>()) : Tensor()) {}

  explicit operator bool() const { return static_cast<bool>(wide_); }
  const T* data() const { return wide_.data<T>(); }
  T operator[](int64_t index) const { return data()[index]; }

 private:
  Tensor wide_;
};

/// An output's elements as `T`, zero at first. They are rounded into the output at the end of the scope.
template <typename T>
class Writer {
 public:
  explicit Writer(const Tensor& output) : output_(output), wide_(Tensor::zeros(dtype_of<T>(), output.dims())) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { convert_elements(wide_.dtype(), wide_.data(), output_.dtype(), output_.data(), output_.count()); }

  T* data() const { return wide_.data<T>(); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  Tensor output_;
  Tensor wide_;
};

/// Calls `visitor(std::type_identity<T>{})` with double for floats, uint64_t for u64, and else int64_t.
template <typename Visitor>
void visit_wide(DType dtype, Visitor&& visitor) {
  if (is_floating(dtype)) {
    visitor(std::type_identity<double>{});
  } else if (dtype == DType::U64) {
    visitor(std::type_identity<uint64_t>{});
  } else {
    visitor(std::type_identity<int64_t>{});
  }
}

/// A tensor seen as [outer, length, inner] around one axis.
struct AxisSplit {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  /// A negative axis counts from the end.
  AxisSplit(const Dims& dims, int64_t axis);
  int64_t offset(int64_t before, int64_t along, int64_t after) const {
    return (before * length + along) * inner + after;
  }
};

/// Steps `index` to the next place within `dims`, in row-major order. False after the last.
bool next_index(Dims& index, const Dims& dims);

/// The strides that read a tensor of `dims` as if it were broadcast to `target`.
Dims broadcast_strides(const Dims& dims, const Dims& target);

/// A dense copy of `tensor` broadcast to `target`; the tensor itself where it has those sizes.
Tensor broadcast_copy(const Tensor& tensor, const Dims& target);

/// A dense copy of `tensor` whose axis i is its axis `order[i]`.
Tensor permuted_copy(const Tensor& tensor, const std::vector<int64_t>& order);

}  // namespace lockstep::ops
