#include "core/tensors/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/system/machine.h"

namespace lockstep {
namespace {

constexpr int64_t kAlignment = 64;
/// Leaves room to multiply by an element's size.
constexpr int64_t kMostElements = int64_t{1} << 58;

template <typename T>
Tensor from_values(DType wide, DType dtype, Dims dims, const std::vector<T>& values) {
  Tensor tensor(dtype, std::move(dims));
  if (std::cmp_not_equal(values.size(), tensor.count())) {
    throw Error::internal("{} values cannot fill {}", values.size(), tensor);
  }
  convert_elements(wide, values.data(), dtype, tensor.data(), tensor.count());
  return tensor;
}

}  // namespace

int64_t element_count(std::span<const int64_t> dims) {
  int64_t count = 1;  // Of the sizes that are not zero, so that strides cannot overflow either.
  bool empty = false;
  for (const int64_t size : dims) {
    if (size < 0) throw Error::bad_input("the sizes [{}] include a negative one", join(dims, ","));
    empty = empty || size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMostElements) {
      throw Error::bad_input("a tensor of sizes [{}] is too large", join(dims, ","));
    }
  }
  return empty ? 0 : count;
}

Dims dense_strides(std::span<const int64_t> dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * std::max<int64_t>(dims[axis - 1], 1);
  }
  return strides;
}

std::shared_ptr<void> allocate_host(int64_t bytes) {
  if (bytes < 0 || bytes > usable_memory_bytes()) {
    throw Error::bad_input("the sizes are too large: they need {} MB at once, and there are {} MB of memory to use",
                           bytes >> 20, usable_memory_bytes() >> 20);
  }
  // Huge pages spare a large buffer most of its page faults and TLB misses.
  const int64_t alignment = bytes >= 2 * kHugePage ? kHugePage : kAlignment;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max(bytes, kAlignment)) != 0) {
    throw Error::internal("out of memory: could not allocate {} MB", bytes >> 20);
  }
  if (alignment == kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, std::free};
}

Tensor::Tensor(DType dtype, Dims dims) : Tensor(dtype, std::move(dims), nullptr) {
  std::shared_ptr<void> memory = allocate_host(byte_size());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, Dims dims, const void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype),
      defined_(true),
      dims_(std::move(dims)),
      count_(element_count(dims_)),
      data_(const_cast<void*>(data)),
      owner_(std::move(owner)) {}

Tensor Tensor::zeros(DType dtype, Dims dims) {
  Tensor tensor(dtype, std::move(dims));
  std::memset(tensor.data(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::from_reals(DType dtype, Dims dims, const std::vector<double>& values) {
  return from_values(DType::F64, dtype, std::move(dims), values);
}

Tensor Tensor::from_integers(DType dtype, Dims dims, const std::vector<int64_t>& values) {
  return from_values(DType::I64, dtype, std::move(dims), values);
}

Tensor Tensor::reshaped(Dims dims) const {
  if (element_count(dims) != count_) throw Error::internal("{} cannot be reshaped to {}", *this, dims);
  return {dtype_, std::move(dims), data_, owner_};
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, dims_);
  convert_elements(dtype_, data_, dtype_, copy.data_, count_);
  return copy;
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor converted(dtype, dims_);
  convert_elements(dtype_, data_, dtype, converted.data_, count_);
  return converted;
}

std::vector<double> Tensor::reals() const {
  std::vector<double> values(count_);
  convert_elements(dtype_, data_, DType::F64, values.data(), count_);
  return values;
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values(count_);
  convert_elements(dtype_, data_, DType::I64, values.data(), count_);
  return values;
}

std::string to_string(const Tensor& tensor) {
  return tensor ? to_string(tensor.dtype()) + to_string(tensor.dims()) : "none";
}

}  // namespace lockstep
