#include "core/tensors/stretchable.h"

#include <gtest/gtest.h>

#include <numeric>

namespace lockstep {
namespace {

constexpr int64_t kRows = 1000;
constexpr int64_t kWidth = 333;

Tensor numbered(int64_t blocks) {
  Tensor tensor = make_stretchable(DType::I64, {blocks, kRows, kWidth});
  std::iota(tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.count(), 0);
  return tensor;
}

int64_t misplaced(const Tensor& tensor, int64_t kept) {
  int64_t count = 0;
  for (int64_t block = 0; block < tensor.dim(0); ++block) {
    const int64_t* const elements = tensor.data<int64_t>() + block * tensor.dim(1) * kWidth;
    for (int64_t i = 0; i < kept * kWidth; ++i) count += int{elements[i] != block * kRows * kWidth + i};
  }
  return count;
}

TEST(Stretchable, KeepsItsElementsAsItGrowsAndShrinks) {
  constexpr int64_t kKept = 900;
  for (const int64_t blocks : {1, 3}) {
    Tensor tensor = numbered(blocks);
    for (const int64_t size : {1100, 8000, 901, 900, 2000}) {
      ASSERT_TRUE(stretch(tensor, 1, kKept, size));
      EXPECT_EQ(tensor.dims(), (Dims{blocks, size, kWidth}));
      EXPECT_EQ(misplaced(tensor, kKept), 0) << blocks << " blocks of " << size;
    }
  }
}

TEST(Stretchable, StaysAsItIsWhereSharedOrTooLarge) {
  Tensor tensor = numbered(2);
  EXPECT_FALSE(stretch(tensor, 1, kRows, int64_t{1} << 40));
  const Tensor other = tensor;
  EXPECT_FALSE(stretch(tensor, 1, kRows, 2 * kRows));
  EXPECT_EQ(tensor.dims(), other.dims());
  EXPECT_EQ(misplaced(other, kRows), 0);
  Tensor ordinary = other.clone();
  EXPECT_FALSE(stretch(ordinary, 1, kRows, 2 * kRows));
}

}  // namespace
}  // namespace lockstep
