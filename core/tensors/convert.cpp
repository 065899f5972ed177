#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "core/tensors/element.h"
#include "core/tensors/tensor.h"

// Every conversion goes through the widest type of the source's kind, which holds it exactly. So there
// is one rounding, and three loops for each dtype rather than one for each pair.
namespace lockstep {
namespace {

constexpr int64_t kChunk = 512;

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// Out of range is undefined in C++. This gives what x86, and so PyTorch, gives.
template <typename To>
To truncate(double value) {
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (value >= 0x1p63 && value < 0x1p64) return static_cast<uint64_t>(value);
  }
  using Via = std::conditional_t<std::is_signed_v<To> && sizeof(To) <= 4, int32_t, int64_t>;
  constexpr Via kLowest = std::numeric_limits<Via>::min();
  constexpr double kLimit = -static_cast<double>(kLowest);
  return static_cast<To>(value >= -kLimit && value < kLimit ? static_cast<Via>(value) : kLowest);
}

template <typename To, typename Wide>
To narrow(Wide value) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Wide>) {
    return truncate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Wide>
void store(const Wide* values, DType to, void* target, int64_t count) {
  visit_dtype(real_dtype(to), [&]<typename To>(std::type_identity<To>) {
    To* out = static_cast<To*>(target);
    if (!is_complex(to)) {
      for (int64_t i = 0; i < count; ++i) out[i] = narrow<To>(values[i]);
    } else if constexpr (std::is_floating_point_v<To>) {
      for (int64_t i = 0; i < count; ++i) {
        out[2 * i] = narrow<To>(values[i]);
        out[2 * i + 1] = 0;
      }
    }
  });
}

template <typename From>
void convert_from(const From* source, int64_t stride, DType to, std::byte* target, int64_t count) {
  using Integer = std::conditional_t<std::is_same_v<From, uint64_t>, uint64_t, int64_t>;
  using Wide = std::conditional_t<std::is_integral_v<From>, Integer, double>;
  std::array<Wide, kChunk> wide;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    for (int64_t i = 0; i < length; ++i) {
      const From& value = source[(done + i) * stride];
      if constexpr (kIsHalf<From>) {
        wide[i] = static_cast<float>(value);
      } else if constexpr (std::is_same_v<From, bool>) {
        wide[i] = reinterpret_cast<const uint8_t&>(value) != 0;  // A file may hold any byte here.
      } else {
        wide[i] = value;
      }
    }
    store(wide.data(), to, target + done * size_of(to), length);
  }
}

}  // namespace

void convert_elements(DType from, const void* source, DType to, void* target, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memmove(target, source, count * size_of(from));
  } else if (is_complex(from) && is_complex(to)) {
    convert_elements(real_dtype(from), source, real_dtype(to), target, 2 * count);
  } else if (is_complex(from) && to == DType::Bool) {
    const Tensor parts = Tensor(real_dtype(from), {count, 2}, source).to(DType::Bool);
    for (int64_t i = 0; i < count; ++i) {
      static_cast<bool*>(target)[i] = parts.data<bool>()[2 * i] || parts.data<bool>()[2 * i + 1];
    }
  } else {
    visit_dtype(real_dtype(from), [&]<typename From>(std::type_identity<From>) {
      convert_from(static_cast<const From*>(source), is_complex(from) ? 2 : 1, to, static_cast<std::byte*>(target),
                   count);
    });
  }
}

}  // namespace lockstep
