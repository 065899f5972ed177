#include "runtime/generation/decoder.h"

#include <algorithm>

#include "ops/build.h"
#include "ops/movement/ops.h"
#include "tests/support/native_models.h"

namespace lockstep {
namespace {

using Reals = std::vector<double>;

/// Its logits are all tokens so far, times the square of the source.
Model scaling_step(const Expr& sequence = Expr::size_symbol("sequence", 3)) {
  const Expr batch = Expr::size_symbol("batch", 2);
  const auto rows = [&](const Expr& length) { return TensorType{DType::F32, {batch, length}}; };
  const TensorTypes types = {rows(1), rows(sequence), rows(Expr::size_symbol("past", 4)), {DType::I64, {1}}};
  Model model = native_model(types, [](Graph&, const Values& in) {
    const Value present = ops::concat({in[2], in[1]}, {.axis = 1});
    return Values{present * (in[0] * in[0]), present};
  });
  model.inputs = {{"source", types[0]}, {"ids", types[1]}, {"past.ids", types[2]}, {kKeptLogits, types[3]}};
  model.outputs = {"logits", "present.ids"};
  return model;
}

Tensor row(const Reals& values) { return Tensor::from_reals(DType::F32, {1, std::ssize(values)}, values); }

auto products_in(const Model& model) {
  return std::ranges::count_if(model.graph->main().nodes, [](const Node* node) { return node->is("mul"); });
}

TEST(Decoder, ComputesWhatFollowsFromTheSourceBeforeTheSteps) {
  const SplitStep split = split_step(scaling_step());
  EXPECT_EQ(products_in(split.start), 1);
  EXPECT_EQ(products_in(split.step), 1);
}

TEST(Decoder, KeepsThePastOfEachGeneration) {
  const Decoder decoder(scaling_step());
  Generation first = decoder.start({{"source", row({2})}}, 1);
  Generation second = decoder.start({{"source", row({3})}}, 1);
  EXPECT_EQ(first.feed({{"ids", row({1, 2})}}).reals(), (Reals{4, 8}));
  EXPECT_EQ(second.feed({{"ids", row({5})}}).reals(), (Reals{45}));
  EXPECT_EQ(first.feed({{"ids", row({3})}}).reals(), (Reals{4, 8, 12}));
}

TEST(Decoder, FeedsAPromptInTurnToAStepOfOneToken) {
  const Decoder decoder(scaling_step(1));
  Generation generation = decoder.start({{"source", row({2})}}, 1, 2);
  const Tensor prompt = Tensor::from_reals(DType::F32, {2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(generation.feed({{"ids", prompt}}).reals(), (Reals{4, 8, 12, 16, 20, 24}));
}

TEST(Decoder, GivesEachInputSeveralRowsThatBranchFromEachOther) {
  const Decoder decoder(scaling_step());
  const auto column = [](const Reals& values) {
    return Tensor::from_reals(DType::F32, {std::ssize(values), 1}, values);
  };
  Generation beams = decoder.start({{"source", column({1, 10})}}, 2, 2);
  beams.feed({{"ids", column({1, 2, 3, 4})}});
  beams.branch({1, 1, 2, 2});
  EXPECT_EQ(beams.feed({{"ids", column({5, 6, 7, 8})}}).reals(), (Reals{2, 5, 2, 6, 300, 700, 300, 800}));
  EXPECT_THROW(beams.branch({1, 0, 2, 3}), Error);
  EXPECT_THROW(beams.branch({0, 1, 2, 4}), Error);
  EXPECT_THROW(beams.branch({0, 0}), Error);
}

TEST(Decoder, RefusesAModelThatGivesNoPresent) {
  Model model = scaling_step();
  model.outputs.back() = "other";
  EXPECT_EQ(with_step_defaults(model, {{"ids", row({1})}}).size(), 1);
  EXPECT_THROW(Decoder{model}, Error);
}

}  // namespace
}  // namespace lockstep
