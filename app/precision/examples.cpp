#include "app/precision/examples.h"

#include <algorithm>
#include <deque>
#include <set>

#include "core/files/checksum.h"
#include "core/files/tensor_file.h"
#include "parity/engines/registry.h"
#include "parity/trials/integer_inputs.h"

namespace lockstep::precision {
namespace {

/// For calibration and search together. They stay in memory.
constexpr int kMostTaken = 96;
constexpr int64_t kMostTakenBytes = int64_t{1} << 30;
constexpr int kGenerated = 12;

template <typename Action>
auto naming(const std::string& example, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    if (error.code() == ExitCode::BadInput) error.add_line("with the inputs of " + example);
    throw;
  }
}

Example matched(const Model& model, const GivenTensors& given) {
  return {given.path, naming(given.path, [&] { return match_inputs(given.tensors, model.inputs); })};
}

std::string checksum_of(const Example& example) {
  std::string all;
  for (const Tensor& tensor : example.inputs)
    all += lockstep::checksum_of({tensor.data<char>(), static_cast<size_t>(tensor.byte_size())});
  return all;
}

/// With other values than the trials of the check will have.
std::vector<Example> generated(const Model& model, const std::optional<GivenTensors>& given, uint64_t seed) {
  const std::unique_ptr<Engine> engine =
      open_engine(kNativeEngine, {.subject = {.graph = std::make_shared<const Model>(model)}});
  const parity::Sides sides(*engine, *engine);
  parity::IntegerInputs integers(sides);
  if (given) integers.set_example(matched(model, *given).inputs);
  InputGenerator generator(model.inputs, ~seed);
  generator.set_ranges(integers.ranges(generator.example_sizes(), parity::IntegerInputs::Basis::Tables));
  std::vector<Example> examples;
  while (examples.size() < kGenerated) {
    examples.push_back({format_text("generated example {}", examples.size() + 1),
                        generator.generate(generator.example_sizes()).value()});
  }
  return examples;
}

/// A search on the examples of the calibration would never see a value clipped.
void share_out(const std::vector<Example>& taken, Split& split) {
  for (size_t i = 0; i < taken.size(); ++i) (i % 3 == 1 ? split.search : split.calibration).push_back(taken[i]);
  if (split.search.empty()) split.search = taken;
}

}  // namespace

Split split_examples(const Model& model, const std::function<ExampleStream()>& open, int count, bool can_reopen,
                     uint64_t seed) {
  const int stride = can_reopen ? std::max(2, count / kMostTaken) : 2;
  ExampleStream rest = open();
  std::vector<Example> taken;
  std::set<std::string> known;
  std::deque<GivenTensors> passed_over;
  for (int64_t index = 0, bytes = 0; taken.size() < kMostTaken && bytes < kMostTakenBytes; ++index) {
    std::optional<GivenTensors> given = rest();
    if (!given) break;
    // The first is always left for the check.
    if (index % stride == 1) {
      taken.push_back(matched(model, *given));
      known.insert(checksum_of(taken.back()));
      for (const Tensor& input : taken.back().inputs) bytes += input.byte_size();
    } else if (!can_reopen) {
      passed_over.push_back(std::move(*given));
    }
  }
  if (can_reopen) rest = open();

  // A copy of an example that was taken is no check either.
  const auto next_unknown = [known, model](std::deque<GivenTensors>& first, const ExampleStream& then) {
    while (true) {
      std::optional<GivenTensors> given = first.empty() ? then() : std::move(first.front());
      if (!first.empty()) first.pop_front();
      if (!given || !known.contains(checksum_of(matched(model, *given)))) return given;
    }
  };
  const std::optional<GivenTensors> first = next_unknown(passed_over, rest);
  if (!first && !taken.empty()) {
    throw Error::bad_input("the examples repeat each other, so none is left to check the budget on");
  }
  Split split{.is_generated = taken.empty()};
  share_out(split.is_generated ? generated(model, first, seed) : taken, split);
  if (!first) return split;
  passed_over.push_front(*first);
  split.check = [=]() mutable { return next_unknown(passed_over, rest); };
  return split;
}

ExampleStream stream_of(const Model& model, std::vector<Example> examples) {
  return [inputs = model.inputs, examples = std::move(examples), next = size_t{0}]() mutable {
    std::optional<GivenTensors> given;
    if (next == examples.size()) return given;
    const Example& example = examples[next++];
    given.emplace(example.name);
    for (size_t i = 0; i < inputs.size(); ++i) given->tensors.push_back({inputs[i].name, example.inputs[i]});
    return given;
  };
}

void call_on_each(std::span<const Example> examples, const Call& call) {
  std::vector<Tensor> state;
  for (const Example& example : examples)
    state = naming(example.name, [&] { return call(example.inputs, state); }).state;
}

}  // namespace lockstep::precision
