#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parity/verify.h"

namespace lockstep {

/// A module, a function or an engine that lives in the caller's process.
struct LiveModel {
  std::string label;
  /// The example's tensors, with the dtypes that this model takes them in. Empty where there is no example.
  std::vector<ModelInput> inputs;
  /// The file that it was captured in; empty where there is none.
  std::string capture;
  std::function<std::unique_ptr<Engine>(Subject)> open;
};

/// The Python process that started this one, and serves what no file can hold.
struct Caller {
  std::optional<LiveModel> reference;
  std::optional<LiveModel> other;
  /// The user has said nothing of which sizes are dynamic.
  bool leaves_axes_open = false;
  /// Gives the next example of a data set, or nothing after the last. Empty where there is no data set.
  std::function<std::optional<GivenTensors>()> next_example;
  /// Goes back to its first example, if there is one. Throws bad input where it can be read only once.
  std::function<void()> rewind = [] {};
  /// 0 where the data set does not say.
  int example_count = 0;
};

/// `descriptors` are those of an inherited channel, as "SOCKET,MEMORY".
Caller meet_caller(const std::string& descriptors);

}  // namespace lockstep
