#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/tensors/tensor.h"

// Kernels are compiled for each type that they compute in, not for each dtype: float serves f16, bf16 and f32,
// double any float, and a 64-bit integer bool and the integers. The dtype is looked at on each load and store,
// which all threads do alike, and which costs little beside the access itself.
namespace lockstep::cuda {

template <typename T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <typename T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

/// Neighbouring elements that move in one access.
template <typename T, int Count = 4>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T items[Count];

  __device__ T& operator[](int index) { return items[index]; }
  __device__ const T& operator[](int index) const { return items[index]; }
};

/// A tensor's elements as `T`. It is false for an optional operand that was left out.
template <typename T>
class Elements {
 public:
  Elements() = default;
  __host__ __device__ Elements(void* data, DType dtype) : data_(data), dtype_(dtype) {}
  explicit Elements(const Tensor& tensor) : Elements(tensor ? tensor.data() : nullptr, tensor.dtype()) {}

  __host__ __device__ explicit operator bool() const { return data_ != nullptr; }
  __host__ __device__ void* data() const { return data_; }
  __host__ __device__ DType dtype() const { return dtype_; }

  __device__ T operator[](int64_t index) const { return load<1>(index)[0]; }
  __device__ void store(int64_t index, T value) const { store(index, Pack<T, 1>{value}); }

  /// `first` is a multiple of `Count`. A plan aligns every tensor for packs.
  template <int Count>
  __device__ Pack<T, Count> load(int64_t first) const {
    Pack<T, Count> values;
    visit([&](auto* data) {
      const auto stored = *reinterpret_cast<Pack<std::remove_pointer_t<decltype(data)>, Count>*>(data + first);
      for (int i = 0; i < Count; ++i) values[i] = widen(stored[i]);
    });
    return values;
  }

  template <int Count>
  __device__ void store(int64_t first, const Pack<T, Count>& values) const {
    visit([&](auto* data) {
      using Stored = std::remove_pointer_t<decltype(data)>;
      Pack<Stored, Count> stored;
      for (int i = 0; i < Count; ++i) stored[i] = static_cast<Stored>(values[i]);
      *reinterpret_cast<Pack<Stored, Count>*>(data + first) = stored;
    });
  }

  /// `value` as it would be after a store and a load.
  __device__ T rounded(T value) const {
    visit([&](auto* data) { value = widen(static_cast<std::remove_pointer_t<decltype(data)>>(value)); });
    return value;
  }

  /// Calls `visitor` with a pointer to the elements as they are stored. A loop inside it looks at the dtype once.
  template <typename Visitor>
  __device__ void visit(Visitor visitor) const {
    if constexpr (std::is_floating_point_v<T>) {
      if constexpr (std::is_same_v<T, double>) {
        if (dtype_ == DType::F64) return visitor(static_cast<double*>(data_));
      }
      if (dtype_ == DType::F32) return visitor(static_cast<float*>(data_));
      if (dtype_ == DType::F16) return visitor(static_cast<__half*>(data_));
      return visitor(static_cast<__nv_bfloat16*>(data_));
    } else {
      switch (dtype_) {
        case DType::Bool: return visitor(static_cast<bool*>(data_));
        case DType::U8: return visitor(static_cast<uint8_t*>(data_));
        case DType::U16: return visitor(static_cast<uint16_t*>(data_));
        case DType::U32: return visitor(static_cast<uint32_t*>(data_));
        case DType::I8: return visitor(static_cast<int8_t*>(data_));
        case DType::I16: return visitor(static_cast<int16_t*>(data_));
        case DType::I32: return visitor(static_cast<int32_t*>(data_));
        default: return visitor(static_cast<T*>(data_));
      }
    }
  }

  template <typename Stored>
  __device__ static T widen(Stored stored) {
    if constexpr (std::is_arithmetic_v<Stored>) {
      return static_cast<T>(stored);
    } else {
      return static_cast<float>(stored);
    }
  }

 private:
  void* data_ = nullptr;
  DType dtype_ = DType::F32;
};

/// Calls `visitor(T{})` with the type that a floating dtype computes in.
template <typename Visitor>
decltype(auto) visit_floating(DType dtype, Visitor visitor) {
  return dtype == DType::F64 ? visitor(double{}) : visitor(float{});
}

/// The same for any real dtype. A u64 is its bits as an int64_t, which adds and multiplies alike but orders otherwise.
template <typename Visitor>
decltype(auto) visit_real(DType dtype, Visitor visitor) {
  return is_floating(dtype) ? visit_floating(dtype, visitor) : visitor(int64_t{});
}

/// The same with `Pack<T, 4>{}` where the tensors can be read in fours and that is worth it, and else `Pack<T, 1>{}`.
template <typename Visitor>
void visit_packed(DType dtype, bool in_fours, Visitor visitor) {
  if (dtype == DType::F64) return visitor(Pack<double, 1>{});
  in_fours ? visitor(Pack<float, 4>{}) : visitor(Pack<float, 1>{});
}

/// The same with double for every float: for rare kernels, and for those that need the range.
template <typename Visitor>
decltype(auto) visit_wide(DType dtype, Visitor visitor) {
  return is_floating(dtype) ? visitor(double{}) : visitor(int64_t{});
}

/// Whether `a` lies below `b`, for two elements of `dtype`.
template <typename T>
__device__ bool is_below(T a, T b, DType dtype) {
  if constexpr (std::is_integral_v<T>) {
    if (dtype == DType::U64) return static_cast<uint64_t>(a) < static_cast<uint64_t>(b);
  }
  return a < b;
}

/// Calls `visitor(Word{})` with a type of that many bytes, a power of two up to 16: for kernels that only move.
template <typename Visitor>
void visit_word(int64_t bytes, Visitor visitor) {
  switch (bytes) {
    case 1: return visitor(uint8_t{});
    case 2: return visitor(uint16_t{});
    case 4: return visitor(uint32_t{});
    case 8: return visitor(uint64_t{});
    default: return visitor(Pack<uint32_t, 4>{});
  }
}

}  // namespace lockstep::cuda
