#include <gtest/gtest.h>

#include <algorithm>

#include "parity/engines/draw_tape.h"
#include "parity/locate/value_store.h"
#include "parity/trials/inputs.h"
#include "tests/support/native_models.h"

namespace lockstep::parity {
namespace {

Draw uniform(int64_t instruction, const std::vector<double>& values, double high = 1) {
  return {{.op = "aten::rand", .instruction = instruction}, "uniform", {0, high}, {}, floats(values)};
}

TEST(DrawTape, PairsBySiteAndThenByOccurrence) {
  DrawTape tape(0, {uniform(1, {0.125}), uniform(2, {0.25}), uniform(2, {0.5})});
  for (const auto& [instruction, value] : {std::pair(2, 0.25), std::pair(1, 0.125), std::pair(2, 0.5)}) {
    EXPECT_EQ(tape.replay(uniform(instruction, {0})).reals().front(), value);
  }
  EXPECT_TRUE(tape.conflicts().empty());
}

TEST(DrawTape, ReportsWhatDoesNotPairOnEitherSide) {
  DrawTape tape(0, {uniform(1, {0.5})});
  EXPECT_FALSE(tape.replay(uniform(1, {0, 0})));
  EXPECT_EQ(std::ranges::count(tape.conflicts(), false, &DrawConflict::is_fault), 2);
}

TEST(DrawTape, DoesNotLetAReplayHideAnotherDistribution) {
  DrawTape tape(0, {uniform(1, {0.5})});
  tape.replay(uniform(1, {0}, 2));
  EXPECT_TRUE(tape.conflicts().at(0).is_fault);
}

TEST(InputGenerator, SeeksSizeOneAndThenOddSizesThatDiffer) {
  InputGenerator generator({{"x", {DType::F32, {Expr::size_symbol("a", 4), Expr::size_symbol("b", 4)}}}}, 0);
  EXPECT_EQ(generator.other_sizes(1).front(), (SizeChoice{{"a", 1}, {"b", 1}}));
  EXPECT_EQ(generator.other_sizes(2).front(), (SizeChoice{{"a", 5}, {"b", 7}}));
}

TEST(InputGenerator, KeepsEveryKindOfValueInItsRange) {
  InputGenerator generator(
      {{"u", {DType::BF16, {2000}}, ValueRange{0.5, 1}}, {"ids", {DType::I64, {2000}}, ValueRange{3, 7}}}, 0);
  for (const InputValues kind :
       {InputValues::Ordinary, InputValues::Zeros, InputValues::Ties, InputValues::Large, InputValues::NotFinite}) {
    const std::vector<Tensor> tensors = generator.generate({}, kind).value();
    EXPECT_TRUE(std::ranges::all_of(tensors[0].reals(), [](double u) { return u >= 0.5 && u < 1; })) << to_string(kind);
    EXPECT_TRUE(std::ranges::all_of(tensors[1].integers(), [](int64_t id) { return id >= 3 && id < 7; }))
        << to_string(kind);
  }
}

TEST(Inputs, AreCutOrRepeatedToOtherSizes) {
  const Tensor tiled = tiled_like({Tensor(DType::F32, {3, 2})}, {floats({1, 2, 3, 4, 5, 6}).reshaped({2, 3})}).front();
  EXPECT_EQ(tiled.reals(), (std::vector<double>{1, 2, 4, 5, 1, 2}));
}

TEST(ValueStore, GivesBackWhatWentToItsFile) {
  ValueStore store;
  const Tensor tensor = Tensor::zeros(DType::F32, {3 << 20});
  for (int i = 0; i < 4; ++i) {
    tensor.data<float>()[tensor.count() - 1] = static_cast<float>(i);
    store.add({}, tensor);
  }
  for (const int i : {3, 0, 2, 1}) EXPECT_EQ(store.load(i).data<float>()[tensor.count() - 1], i);
}

}  // namespace
}  // namespace lockstep::parity
