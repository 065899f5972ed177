#pragma once

#include <optional>
#include <vector>

#include "ops/fused/activation.h"
#include "runtime/passes/rewrites.h"

// The steps that a fused op can take over, before its product or after it.
namespace lockstep::passes {

/// `x * scale + bias`, with known numbers for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> bias;

  /// Either operand may be absent, or hold one number for all channels. Both give nothing where an operand is no
  /// constant.
  static std::optional<Affine> of(Value scale, Value bias, int64_t channels);
  static std::optional<Affine> of_batch_norm(const Node& norm);

  Affine then(const Affine& next) const;
  /// As float32, which the constants are.
  bool is_finite() const;
  Value scale_in(Graph& graph) const;
  Value bias_in(Graph& graph) const;
};

/// Adds a rewrite for each spelling of each activation that fused ops have, applied to `x`.
void add_activation_rewrites(Rewrites& rewrites, const Pattern& x,
                             const std::function<Value(const Match&, const ops::Activation&)>& replace);

}  // namespace lockstep::passes
