#include "ops/cuda/layout.h"

#include <algorithm>

namespace lockstep::cuda {

Strided Strided::collapsed() const {
  Strided result{{}, std::vector<Dims>(strides.size())};
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims[axis] == 1) continue;
    const auto continues = [&](const Dims& given, const Dims& kept) { return kept.back() == given[axis] * dims[axis]; };
    if (result.rank() > 0 && std::equal(strides.begin(), strides.end(), result.strides.begin(), continues)) {
      result.dims.back() *= dims[axis];
      for (size_t i = 0; i < strides.size(); ++i) result.strides[i].back() = strides[i][axis];
    } else {
      result.dims.push_back(dims[axis]);
      for (size_t i = 0; i < strides.size(); ++i) result.strides[i].push_back(strides[i][axis]);
    }
  }
  return result.rank() > 0 ? result : Strided{{1}, std::vector<Dims>(strides.size(), Dims{1})};
}

Strided Strided::without(int axis) const {
  Strided result = *this;
  result.dims.erase(result.dims.begin() + axis);
  for (Dims& kept : result.strides) kept.erase(kept.begin() + axis);
  return result;
}

int64_t widest_word(const std::vector<int64_t>& byte_counts, const std::vector<const void*>& addresses) {
  int64_t bits = 16;
  for (const int64_t bytes : byte_counts) bits |= bytes;
  for (const void* address : addresses) bits |= reinterpret_cast<intptr_t>(address);
  return bits & -bits;
}

}  // namespace lockstep::cuda
