#pragma once

#include <bit>
#include <cstdint>

#include "core/error.h"
#include "ops/cuda/layout.h"
#include "ops/plain.h"

// From a thread's number to the elements that it works on.
namespace lockstep::cuda {

/// Divides non-negative numbers by multiplying (Granlund and Montgomery), since a GPU has no divider.
template <typename Index>
class BasicDivisor {
 public:
  struct Result {
    Index quotient;
    Index remainder;
  };

  BasicDivisor() = default;
  /// A size of 0 is never divided by, and stands as 1.
  explicit BasicDivisor(int64_t divisor) : divisor_(static_cast<Index>(divisor > 0 ? divisor : 1)) {
    shift_ = static_cast<int>(std::bit_width(static_cast<Unsigned>(divisor_ - 1)));
    const __uint128_t excess = (static_cast<__uint128_t>(1) << shift_) - divisor_;
    multiplier_ = static_cast<Unsigned>((excess << (8 * sizeof(Index))) / divisor_ + 1);
  }

  __host__ __device__ Index value() const { return divisor_; }

  __device__ Result divide(Index number) const {
    const auto bits = static_cast<Unsigned>(number);
    Unsigned high;
    if constexpr (sizeof(Index) == 8) {
      high = __umul64hi(bits, multiplier_);
    } else {
      high = __umulhi(bits, multiplier_);
    }
    const auto quotient = static_cast<Index>((high + bits) >> shift_);
    return {quotient, number - quotient * divisor_};
  }

  /// Takes the last digit off a number in mixed radix.
  __device__ Index peel(Index& number) const {
    const Result result = divide(number);
    number = result.quotient;
    return result.remainder;
  }

 private:
  using Unsigned = std::make_unsigned_t<Index>;

  Index divisor_ = 1;
  Unsigned multiplier_ = 1;
  int shift_ = 0;
};
using Divisor = BasicDivisor<int64_t>;
/// Four times as cheap, for numbers known to be below 2^31.
using SmallDivisor = BasicDivisor<int32_t>;

/// Counted after neighbouring axes are merged.
inline constexpr int kMaxRank = 12;

/// A `Strided` of up to that many tensors, as a kernel's argument.
template <int Tensors>
class Layout {
 public:
  struct Offsets {
    int64_t of[Tensors];
  };

  Layout() = default;
  explicit Layout(const Strided& given) {
    const Strided strided = given.collapsed();
    rank_ = strided.rank();
    if (rank_ > kMaxRank) throw Error::unsupported("CUDA kernels walk {} axes at most, not {}", kMaxRank, rank_);
    for (int axis = 0; axis < rank_; ++axis) {
      sizes_[axis] = Divisor(strided.dims[axis]);
      for (size_t i = 0; i < strided.strides.size(); ++i) strides_[axis][i] = strided.strides[i][axis];
    }
  }

  /// Where each tensor holds the element that comes at `index` in row-major order.
  __device__ Offsets offsets(int64_t index) const {
    Offsets offsets{};
#pragma unroll 1
    for (int axis = rank_ - 1; axis > 0; --axis) {
      const int64_t position = sizes_[axis].peel(index);
      for (int i = 0; i < Tensors; ++i) offsets.of[i] += position * strides_[axis][i];
    }
    for (int i = 0; i < Tensors; ++i) offsets.of[i] += index * strides_[0][i];
    return offsets;
  }

  /// The same for one of them.
  __device__ int64_t offset(int64_t index, int tensor = 0) const {
    int64_t offset = 0;
#pragma unroll 1
    for (int axis = rank_ - 1; axis > 0; --axis) offset += sizes_[axis].peel(index) * strides_[axis][tensor];
    return offset + index * strides_[0][tensor];
  }

 private:
  int rank_ = 0;
  Divisor sizes_[kMaxRank];
  int64_t strides_[kMaxRank][Tensors] = {};
};

/// A tensor seen as [outer, length, inner] around one axis. A line is all the elements along that axis.
struct Lines {
  int64_t count = 1;
  int64_t length = 1;
  Divisor inner;

  Lines() = default;
  /// A negative axis counts from the end.
  Lines(const Dims& dims, int64_t axis) {
    const ops::AxisSplit split(dims, axis);
    count = split.outer * split.inner;
    length = split.length;
    inner = Divisor(split.inner);
  }

  /// The distance between a line's elements.
  __host__ __device__ int64_t step() const { return inner.value(); }

  __device__ int64_t first(int64_t line) const {
    const int64_t after = inner.peel(line);
    return line * length * step() + after;
  }
};

}  // namespace lockstep::cuda
