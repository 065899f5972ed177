#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/api/runner.h"

namespace lockstep {

/// A batch of rows that a `Decoder` has started, with their past.
class Generation {
 public:
  /// The first `past_count` of the step's state variables are the past.
  Generation(Runner step, size_t past_count) : step_(std::move(step)), past_count_(past_count) {}

  /// Takes the next tokens and their mask by name, each as [batch, count], and gives the logits after the last.
  /// A step that takes one token is called for each in turn.
  Tensor feed(NamedTensors tokens);

  /// Gives each row the past of its parent, as a beam search does. A parent is a row for the same input, and must be
  /// its own parent.
  void branch(const std::vector<int64_t>& parents) { step_.copy_state_rows(past_count_, parents); }

 private:
  Tensor call(NamedTensors tokens);

  Runner step_;
  size_t past_count_;
};

/// One column of a matrix, as a matrix.
Tensor column_of(const Tensor& tokens, int64_t column);

}  // namespace lockstep
