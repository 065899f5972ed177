#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "parity/verify.h"
#include "runtime/execution/session.h"

namespace lockstep::precision {

using ExampleStream = decltype(VerifyOptions::examples);

struct Example {
  std::string name;
  /// In the order of the model's.
  std::vector<Tensor> inputs;
};

/// The user's examples in three parts, of which the last shares nothing with the others.
struct Split {
  std::vector<Example> calibration;
  std::vector<Example> search;
  /// Empty where the user has given no example.
  ExampleStream check;
  /// The first two parts are generated, since the user has given too few.
  bool is_generated = false;
};

/// `open` starts a pass over the examples, of which there are `count`, or 0 where that is not known. With
/// `can_reopen` there may be two passes, which spread the parts over all examples; else they come from the first ones.
Split split_examples(const Model& model, const std::function<ExampleStream()>& open, int count, bool can_reopen,
                     uint64_t seed);

ExampleStream stream_of(const Model& model, std::vector<Example> examples);

using Call = std::function<RunResult(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state)>;

/// Each call gets the state that the last one left. An error names its example.
void call_on_each(std::span<const Example> examples, const Call& call);

}  // namespace lockstep::precision
