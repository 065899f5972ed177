// Patterns are matched from their last node backward, on the graph as rewritten so far, so that one can build on
// another. Only float32 is touched: narrower types round at each step, and float64 would show the constants' own
// rounding.
#include <algorithm>
#include <array>
#include <numbers>

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"
#include "runtime/passes/all.h"
#include "runtime/passes/matching.h"

namespace lockstep::passes {
namespace {

/// What `value` is `factor` times; else no value.
Value multiple_of(Value value, double factor) {
  const WithNumber multiple = as_multiple(value);
  return multiple.value != value && is_near(multiple.number, factor) ? multiple.value : Value();
}

/// What `value` is `term` more than; else no value.
Value sum_with(Value value, double term) {
  const std::optional<WithNumber> sum = with_number(value, "add");
  return sum && is_near(sum->number, term) ? sum->value : Value();
}

Value operand_of(Value value, std::string_view op) {
  return made_by(value, op) != nullptr ? value.producer()->input() : Value();
}

bool is_product(Value value, Value a, Value b) {
  return made_by(value, "mul") != nullptr && other_operand(*value.producer(), a) == b;
}

bool is_cube(Value value, Value x) {
  return made_by(value, "mul") != nullptr && is_product(other_operand(*value.producer(), x), x, x);
}

/// The two tensors in `a * b * factor`, however it is bracketed, in both orders.
std::vector<std::array<Value, 2>> factors_of(Value value, double factor) {
  std::vector<std::array<Value, 2>> pairs;
  const Node* inner = made_by(multiple_of(value, factor), "mul");
  const Node* outer = made_by(value, "mul");
  for (size_t i = 0; i < 2; ++i) {
    if (inner != nullptr) pairs.push_back({inner->input(i), inner->input(1 - i)});
    if (const Value scaled = outer != nullptr ? multiple_of(outer->input(i), factor) : Value()) {
      pairs.push_back({scaled, outer->input(1 - i)});
      pairs.push_back({outer->input(1 - i), scaled});
    }
  }
  return pairs;
}

/// Whether `value` is clamp(x + 3, 0, 6); gives that x.
Value ramp_of(Value value) {
  const Node* clamp = made_by(value, "clamp") != nullptr ? value.producer() : made_by(value, "hardtanh");
  const bool is_relu6 = clamp != nullptr && is_number(clamp->input(1), 0) && is_number(clamp->input(2), 6);
  return is_relu6 ? sum_with(clamp->input(), 3) : Value();
}

/// Whether `value` is sqrt(2 / pi) * (x + 0.044715 * x^3).
bool is_gelu_argument(Value value, Value x) {
  const Node* sum = made_by(multiple_of(value, std::numbers::sqrt2 * std::numbers::inv_sqrtpi), "add");
  return sum != nullptr && is_cube(multiple_of(other_operand(*sum, x), 0.044715), x);
}

/// The operand of `value`, where that is a mean over the last axis which keeps the axis.
Value mean_of(Value value) {
  const Node* mean = made_by(value, "mean");
  if (mean == nullptr) return {};
  const auto attributes = ops::MeanAttributes::of(*mean);
  return attributes.keep_dims && normalize_axes(attributes.axes, value.rank()) == Dims{value.rank() - 1} ? mean->input()
                                                                                                         : Value();
}

/// `value` as a vector along the last axis of `x`, where it broadcasts like one.
Value along_last_axis(Value value, Value x) {
  const bool fits = value.rank() > 0 && identical(value.size(-1), x.size(-1)) && x.size(-1).is(count_of(value));
  return fits ? ops::reshaped(value, {x.size(-1)}) : Value();
}

class IdiomRewriter final : public Rewriter {
 public:
  IdiomRewriter(const Graph& source, Graph& target, const Device& device)
      : Rewriter(source, target), uses_(source), device_(device) {}

 private:
  void rewrite(const Node& node) override {
    Rewriter::rewrite(node);
    if (!node.op().elementwise || node.output().dtype() != DType::F32 || has_empty_tensor(node)) return;
    const Value y = mapped(node.output());
    Value better = small_power(y);
    if (!better) better = activation(y);
    if (!better) better = norm(y);
    if (!better) better = norm_with_affine(node);
    if (better && identical(better.shape(), y.shape())) map(node.output(), better);
  }

  bool has(const OpDef& op) const { return device_.dtypes(op).contains(DType::F32); }

  /// As PyTorch computes them.
  Value small_power(Value y) const {
    const Node* power = made_by(y, "pow");
    if (power == nullptr || !has(ops::mul_op())) return {};
    const Value x = power->input();
    if (number_in(power->input(1)) == 2.0) return x * x;
    return number_in(power->input(1)) == 3.0 ? x * x * x : Value();
  }

  Value activation(Value y) const {
    for (size_t i = 0; i < 2 && made_by(y, "mul") != nullptr; ++i) {
      const Value x = y.producer()->input(i);
      const Value gate = y.producer()->input(1 - i);
      if (operand_of(gate, "sigmoid") == x && has(ops::silu_op())) return ops::silu(x);
      if (operand_of(gate, "hardsigmoid") == x && has(ops::hardswish_op())) return ops::hardswish(x);
    }
    for (const auto& [x, gate] : factors_of(y, 0.5)) {
      const Value curve = sum_with(gate, 1);
      if (multiple_of(operand_of(curve, "erf"), 1 / std::numbers::sqrt2) == x && has(ops::gelu_op()))
        return ops::gelu(x);
      if (is_gelu_argument(operand_of(curve, "tanh"), x) && has(ops::gelu_tanh_op())) return ops::gelu_tanh(x);
    }
    for (const auto& [x, gate] : factors_of(y, 1.0 / 6)) {
      if (ramp_of(gate) == x && has(ops::hardswish_op())) return ops::hardswish(x);
    }
    const Value x = ramp_of(multiple_of(y, 1.0 / 6));
    return x && has(ops::hardsigmoid_op()) ? ops::hardsigmoid(x) : Value();
  }

  Value norm(Value y) const {
    if (const Node* division = made_by(y, "div"))
      return norm(division->input(0), operand_of(division->input(1), "sqrt"));
    for (size_t i = 0; i < 2 && made_by(y, "mul") != nullptr; ++i) {
      const Value factor = y.producer()->input(1 - i);
      const Value under_root = made_by(factor, "rsqrt") != nullptr
                                   ? factor.producer()->input()
                                   : operand_of(operand_of(factor, "reciprocal"), "sqrt");
      if (const Value found = norm(y.producer()->input(i), under_root)) return found;
    }
    return {};
  }

  /// The op for `deviation / sqrt(under_root)`, where that is a norm.
  Value norm(Value deviation, Value under_root) const {
    const std::optional<WithNumber> sum = with_number(under_root, "add");
    if (!sum || !(sum->number >= 0) || !is_product(mean_of(sum->value), deviation, deviation)) return {};
    const Node* difference = made_by(deviation, "sub");
    if (difference != nullptr && mean_of(difference->input(1)) == difference->input(0) && has(ops::layer_norm_op())) {
      return ops::layer_norm(difference->input(0), Value(), Value(), {.epsilon = sum->number});
    }
    return has(ops::rms_norm_op()) ? ops::rms_norm(deviation, Value(), {.epsilon = sum->number}) : Value();
  }

  /// A norm over the last axis takes over the product or the sum that alone reads it, as its weight or its bias.
  Value norm_with_affine(const Node& node) {
    const size_t slot = node.is("mul") ? 1 : 2;
    for (size_t i = 0; i < 2 && (node.is("mul") || node.is("add")); ++i) {
      const Value normed = mapped(node.input(i));
      const Node* norm = made_by(normed, "layer_norm") != nullptr ? normed.producer() : made_by(normed, "rms_norm");
      if (norm == nullptr || uses_.only_reader(node.input(i)) == nullptr || slot >= norm->op().inputs.size()) continue;
      const int64_t axis =
          norm->is("rms_norm") ? ops::RmsNormAttributes::of(*norm).axis : ops::LayerNormAttributes::of(*norm).axis;
      if (norm->input(slot) || norm->input(2) || normalize_axis(axis, normed.rank()) != normed.rank() - 1) continue;
      Values inputs = norm->inputs();
      inputs[slot] = along_last_axis(mapped(node.input(1 - i)), normed);
      if (inputs[slot]) return target().add(norm->op(), inputs, norm->attributes()).output();
    }
    return {};
  }

  Uses uses_;
  const Device& device_;
};

}  // namespace

void replace_idioms(const Graph& source, Graph& target, const Device& device) {
  IdiomRewriter(source, target, device).run();
}

}  // namespace lockstep::passes
