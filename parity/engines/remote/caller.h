#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parity/verify.h"

namespace lockstep {
namespace remote {
class Peer;
struct Message;
}  // namespace remote

/// A module, a function or an engine that lives in the caller's process.
struct LiveModel {
  std::string label;
  /// The example's tensors, with the dtypes that this model takes them in. Empty where there is no example.
  std::vector<ModelInput> inputs;
  /// The file that it was captured in; empty where there is none.
  std::string capture;
  std::function<std::unique_ptr<Engine>(Subject)> open;
};

/// Whole generations of a reference that is one step of them.
struct LiveGeneration {
  /// It takes a prompt and the tokens to feed after it, and gives the logits of each step.
  LiveModel model;
  std::vector<GivenTensors> examples;
  /// The JSON that the converted file keeps for `generate`.
  std::string settings;
};

/// The Python process that started this one, or that loaded its models, and serves what no file can hold.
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
  /// For a model whose inputs follow from its configuration: those inputs, and what its user should know.
  std::vector<std::string> specs;
  std::vector<std::string> warnings;
  std::optional<LiveGeneration> generation;
};

/// `descriptors` are those of an inherited channel, as "SOCKET,MEMORY".
Caller meet_caller(const std::string& descriptors);

/// A process that has described its models in `offer`.
Caller caller_of(const std::shared_ptr<remote::Peer>& peer, const remote::Message& offer);

}  // namespace lockstep
