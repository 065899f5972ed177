#pragma once

#include "ops/recurrent/ops.h"

namespace lockstep::ops {

constexpr int64_t gate_count(FusedRecurrentAttributes::Cell cell) {
  using enum FusedRecurrentAttributes::Cell;
  return cell == Lstm ? 4 : cell == Gru ? 3 : 1;
}

/// Of a `fused_recurrent` in a plan.
struct RecurrentSizes {
  explicit RecurrentSizes(const Node& node)
      : length(node.output().dims()[0]),
        batch(node.output().dims()[1]),
        units(node.output().dims()[2]),
        width(node.input().dims()[2]),
        reverse(FusedRecurrentAttributes::of(node).reverse) {}

  int64_t position_of(int64_t step) const { return reverse ? length - 1 - step : step; }

  int64_t length;
  int64_t batch;
  int64_t units;
  /// Of all gates together.
  int64_t width;
  bool reverse;
};

}  // namespace lockstep::ops
