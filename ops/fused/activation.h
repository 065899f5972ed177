#pragma once

#include "ops/fused/ops.h"

namespace lockstep::ops {

/// The last step of `fused_conv` and `fused_linear`.
struct Activation {
  using Kind = FusedConvAttributes::Activation;

  Kind kind = Kind::None;
  double alpha = 0;
  double beta = 0;

  /// Both ops declare one list of choices, so their enums agree.
  template <typename Attributes>
  static Activation of(const Attributes& attributes) {
    return {static_cast<Kind>(attributes.activation), attributes.alpha, attributes.beta};
  }

  template <typename Attributes>
  void store_in(Attributes& attributes) const {
    attributes.activation = static_cast<typename Attributes::Activation>(kind);
    attributes.alpha = alpha;
    attributes.beta = beta;
  }
};

/// The operands of `fused_conv` and `fused_linear`, by position.
enum FusedOperand : uint8_t { kInput, kWeight, kScale, kBias, kResidual };

}  // namespace lockstep::ops
