#pragma once

#include "ops/cuda/elements.cuh"
#include "ops/cuda/gpu.h"

namespace lockstep::cuda {

/// A tensor's elements as unsigned numbers that order as they sort, in as few bits as their dtype has.
class Keys {
 public:
  explicit Keys(const Tensor& tensor)
      : data_(tensor.data()), dtype_(tensor.dtype()), bits_(8 * static_cast<int>(size_of(dtype_))) {
    const uint64_t infinities[] = {0x7c00, 0x7f80, 0x7f800000, 0x7ff0000000000000};
    if (is_floating(dtype_)) infinity_ = infinities[static_cast<int>(dtype_) - static_cast<int>(DType::F16)];
  }

  __host__ __device__ int bits() const { return bits_; }
  __device__ uint64_t largest() const { return ~uint64_t{0} >> (64 - bits_); }

  __device__ uint64_t operator[](int64_t index) const {
    const uint64_t stored = raw(index);
    const uint64_t sign = uint64_t{1} << (bits_ - 1);
    if (dtype_ == DType::Bool || is_unsigned(dtype_)) return stored;
    if (is_integer(dtype_)) return stored ^ sign;
    const uint64_t magnitude = stored & ~sign;
    if (magnitude > infinity_) return largest();
    return stored == magnitude ? sign + magnitude : sign - magnitude;
  }

  /// Copies an element as it is stored to a tensor of the same dtype.
  __device__ void copy(int64_t index, void* target, int64_t place) const {
    const DType word = bits_ == 8 ? DType::U8 : bits_ == 16 ? DType::U16 : bits_ == 32 ? DType::U32 : DType::U64;
    Elements<int64_t>(target, word).store(place, static_cast<int64_t>(raw(index)));
  }

 private:
  /// The element as it is stored.
  __device__ uint64_t raw(int64_t index) const {
    if (bits_ == 8) return static_cast<const uint8_t*>(data_)[index];
    if (bits_ == 16) return static_cast<const uint16_t*>(data_)[index];
    return bits_ == 32 ? static_cast<const uint32_t*>(data_)[index] : static_cast<const uint64_t*>(data_)[index];
  }

  const void* data_;
  DType dtype_;
  int bits_;
  uint64_t infinity_ = 0;
};

/// `topk` without a sort. No kernel where `k` is too large for that to pay.
Kernel make_selection(const Node& node, Gpu& gpu, int64_t axis, bool largest);

}  // namespace lockstep::cuda
