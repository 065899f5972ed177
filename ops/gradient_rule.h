#pragma once

#include <utility>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep {

/// One per input, with that input's type. No value, or none at the end, means zero.
using Gradients = Values;

/// What a gradient rule is given. It builds native ops in the node's own graph, on sizes that may be
/// symbolic, so a rule of the next order applies to whatever it builds.
class GradientCall {
 public:
  GradientCall(const Node& node, Values upstream, std::vector<bool> wanted)
      : node_(node), upstream_(std::move(upstream)), wanted_(std::move(wanted)) {}

  const Node& node() const { return node_; }
  Value input(size_t index = 0) const { return node_.input(index); }
  Value output(size_t index = 0) const { return node_.output(index); }
  /// The gradient of an output. With several outputs, no value where it is zero; one at least is given.
  Value upstream(size_t index = 0) const { return upstream_.at(index); }
  /// Whether an input's gradient is needed. What a rule builds for another is dropped.
  bool wants(size_t index) const { return index < wanted_.size() && wanted_[index]; }

 private:
  const Node& node_;
  Values upstream_;
  std::vector<bool> wanted_;
};

}  // namespace lockstep
