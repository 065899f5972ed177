#pragma once

#include "ops/fused/activation.h"
#include "ops/prologue/ops.h"

namespace lockstep::ops {

/// Where a `prologue` or `prologue_conv` has its operands, and what its first activation is.
struct PrologueOperands {
  static constexpr size_t kScale = 1;
  static constexpr size_t kBias = 2;
  /// Of a `prologue_conv`. The convolution's other operands follow it, as in `fused_conv`.
  static constexpr size_t kWeight = 3;

  explicit PrologueOperands(const Node& node);

  /// The positions of what is concatenated.
  std::vector<size_t> parts;
  Activation activation;
};

}  // namespace lockstep::ops
