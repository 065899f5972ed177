#include "core/tensors/strided_array.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace lockstep {
namespace {

std::multiset<intptr_t> bytes_of(const StridedArray& array) {
  std::multiset<intptr_t> bytes;
  for (int64_t i = 0; i < array.dims[0]; ++i) {
    for (int64_t j = 0; j < array.dims[1]; ++j) {
      for (int64_t byte = 0; byte < array.element_bytes; ++byte)
        bytes.insert(array.address + (i * array.strides[0] + j * array.strides[1]) * array.element_bytes + byte);
    }
  }
  return bytes;
}

TEST(StridedArray, OverlapsExactlyWhereAByteIsShared) {
  std::mt19937 random(1);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  const auto any_array = [&] {
    return StridedArray{below(40), int64_t{1} << below(3), {below(4), below(4)}, {below(13) - 6, below(7) - 3}};
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const StridedArray a = any_array();
    const StridedArray b = any_array();
    const std::multiset<intptr_t> of_a = bytes_of(a);
    EXPECT_EQ(overlap(a, b), std::ranges::any_of(bytes_of(b), [&](intptr_t byte) { return of_a.contains(byte); }));
    EXPECT_EQ(overlaps_itself(a), std::ranges::adjacent_find(of_a) != of_a.end());
  }
}

}  // namespace
}  // namespace lockstep
