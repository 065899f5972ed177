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

/// As many elements as the widest access moves.
template <typename T>
inline constexpr int kFullWidth = 16 / sizeof(T);
template <typename T>
using FullPack = Pack<T, kFullWidth<T>>;

template <int Count, typename T>
__device__ Pack<T, Count> load_pack(const T* first) {
  return *reinterpret_cast<const Pack<T, Count>*>(first);
}

template <typename T, int Count>
__device__ Pack<float, Count> widened(const Pack<T, Count>& stored) {
  Pack<float, Count> values;
  for (int i = 0; i < Count; ++i) values[i] = static_cast<float>(stored[i]);
  return values;
}

/// Two 16-bit floats in one word.
template <typename Stored>
__device__ uint32_t rounded_pair(float first, float second) {
  const auto bits = [](auto pair) { return *reinterpret_cast<const uint32_t*>(&pair); };
  if constexpr (std::is_same_v<Stored, __half>) {
    return bits(__floats2half2_rn(first, second));
  } else {
    return bits(__floats2bfloat162_rn(first, second));
  }
}

template <typename Stored>
__device__ Pack<float, 2> widened_pair(uint32_t pair) {
  return widened(*reinterpret_cast<const Pack<Stored, 2>*>(&pair));
}

/// Rounds and stores. The hardware converts two values as fast as one.
template <typename Stored, typename T, int Count>
__device__ void store_pack(Stored* first, const Pack<T, Count>& values) {
  if constexpr (std::is_same_v<T, float> && sizeof(Stored) == 2 && Count % 2 == 0) {
    Pack<uint32_t, Count / 2> pairs;
    for (int i = 0; i < Count / 2; ++i) pairs[i] = rounded_pair<Stored>(values[2 * i], values[2 * i + 1]);
    *reinterpret_cast<decltype(pairs)*>(first) = pairs;
  } else {
    Pack<Stored, Count> stored;
    for (int i = 0; i < Count; ++i) stored[i] = static_cast<Stored>(values[i]);
    *reinterpret_cast<decltype(stored)*>(first) = stored;
  }
}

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
      const auto stored = load_pack<Count>(data + first);
      for (int i = 0; i < Count; ++i) values[i] = widen(stored[i]);
    });
    return values;
  }

  template <int Count>
  __device__ void store(int64_t first, const Pack<T, Count>& values) const {
    visit([&](auto* data) { store_pack(data + first, values); });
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

/// Calls `visitor(Stored{})` with the type of an f16 or a bf16 element.
template <typename Visitor>
decltype(auto) visit_half(DType dtype, Visitor visitor) {
  return dtype == DType::F16 ? visitor(__half{}) : visitor(__nv_bfloat16{});
}

/// The same for f32 too.
template <typename Visitor>
decltype(auto) visit_narrow(DType dtype, Visitor visitor) {
  return dtype == DType::F32 ? visitor(float{}) : visit_half(dtype, visitor);
}

/// `visit_floating` for any real dtype. A u64 is its bits as an int64_t, which adds alike but orders otherwise.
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
