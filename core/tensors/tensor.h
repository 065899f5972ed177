#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/tensors/dtype.h"

namespace lockstep {

/// Concrete sizes, outermost first.
using Dims = std::vector<int64_t>;

/// The product of `dims`. Throws where a size is negative or the product overflows.
int64_t element_count(std::span<const int64_t> dims);

/// Row-major strides, in elements.
Dims dense_strides(std::span<const int64_t> dims);

/// Host memory aligned for any vector unit. Refuses more than the machine has.
std::shared_ptr<void> allocate_host(int64_t bytes);

/// A dense row-major array. Copies share their elements. Inside a kernel of another device, the
/// elements are in that device's memory; everywhere else they are on the host.
class Tensor {
 public:
  /// No tensor: an optional operand that was left out.
  Tensor() = default;
  /// Uninitialised host memory.
  Tensor(DType dtype, Dims dims);
  /// Wraps `data`, which `owner` keeps alive. Without an owner the caller does.
  Tensor(DType dtype, Dims dims, const void* data, std::shared_ptr<const void> owner = nullptr);

  static Tensor zeros(DType dtype, Dims dims);
  static Tensor from_reals(DType dtype, Dims dims, const std::vector<double>& values);
  static Tensor from_integers(DType dtype, Dims dims, const std::vector<int64_t>& values);

  explicit operator bool() const { return defined_; }
  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int64_t rank() const { return static_cast<int64_t>(dims_.size()); }
  /// A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return dims_.at(axis < 0 ? axis + rank() : axis); }
  int64_t count() const { return count_; }
  int64_t byte_size() const { return count_ * size_of(dtype_); }

  /// The elements. Constness is the handle's alone: write only to a tensor that you made or that is
  /// your kernel's output, since weights are mapped read-only.
  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The same elements under other sizes.
  Tensor reshaped(Dims dims) const;
  Tensor clone() const;
  /// The elements converted as by `convert_elements`; the tensor itself if it has that dtype already.
  Tensor to(DType dtype) const;
  std::vector<double> reals() const;
  std::vector<int64_t> integers() const;

 private:
  DType dtype_ = DType::F32;
  bool defined_ = false;
  Dims dims_;
  int64_t count_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// "f32[1,3,224,224]"
std::string to_string(const Tensor& tensor);

/// Converts as PyTorch does: to bool by `!= 0`, floats to integers toward zero, integers to narrower ones
/// by wrapping, complex to real by the real part.
void convert_elements(DType from, const void* source, DType to, void* target, int64_t count);

/// A dense copy of the elements at `base + sum(index * strides)`. The caller vouches for the bounds.
Tensor dense_copy(DType dtype, const Dims& dims, const Dims& strides, const void* base);

/// The same into `target`, which gives the dtype and sizes. Strides may be zero or negative.
void copy_strided(const void* base, const Dims& strides, const Tensor& target);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

}  // namespace lockstep
