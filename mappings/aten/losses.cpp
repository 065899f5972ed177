#include "mappings/aten/losses.h"

#include <numbers>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/reduction/ops.h"

// The losses that compare element by element, or vector by vector.
namespace lockstep::aten {

LossReduction reduction_of(Call& call) {
  const int64_t code = call.integer("reduction");
  if (code < 0 || code > 2) throw Error::bad_input("{} has the unknown reduction {}", call.op(), code);
  return static_cast<LossReduction>(code);
}

Value reduced_losses(Call& call, Value losses, Value weights) {
  const LossReduction reduction = reduction_of(call);
  if (reduction == LossReduction::None) return losses;
  const Reduced all = {axis_range(0, losses.rank())};
  if (reduction == LossReduction::Sum) return all.sum(losses);
  return weights ? all.sum(losses) / all.sum(weights) : all.mean(losses);
}

Value hinge(Value x) { return ops::where(ops::less(x, 0), 0, x); }

namespace {

/// A loss of the first two arguments, a prediction and its target. Where `typed_as` names one of them, PyTorch
/// computes it in place in a tensor like that one, so the other does not widen it.
Mapping elementwise_loss(Value (*loss)(Call&, Value, Value), std::string_view typed_as = {}) {
  return [loss, typed_as](Call& call) {
    const Operands operands = Operands::floating(call, {name_at(call, 0), "target"});
    const Value losses = loss(call, operands[name_at(call, 0)], operands["target"]);
    const Value weighted = call.has("weight") ? losses * call.tensor_as("weight", losses.dtype()) : losses;
    const bool follows_one = !typed_as.empty() && is_floating(call.tensor(typed_as).dtype());
    return ops::to_dtype(reduced_losses(call, weighted),
                         follows_one ? call.tensor(typed_as).dtype() : real_dtype(operands.result_dtype()));
  };
}

Value absolute_error(Call& /*call*/, Value x, Value target) { return magnitude(minus(x, target)); }

Value squared_error(Call& /*call*/, Value x, Value target) { return squared_magnitude(x - target); }

Value smooth_l1(Call& call, Value x, Value target) {
  const double beta = call.real("beta");
  const Value error = x - target;
  const Value size = ops::abs(error);
  return beta == 0 ? size : ops::where(ops::less(size, beta), error * error * 0.5 / beta, size - 0.5 * beta);
}

Value huber(Call& call, Value x, Value target) {
  const double delta = call.real("delta");
  const Value error = x - target;
  const Value size = ops::abs(error);
  return ops::where(ops::less(size, delta), error * error * 0.5, (size - 0.5 * delta) * delta);
}

Value soft_margin(Call& /*call*/, Value x, Value target) { return ops::log1p(ops::exp(-x * target)); }

Value hinge_embedding(Call& call, Value x, Value target) {
  return ops::where(ops::not_equal(target, 1), hinge(call.number("margin") - x), 0) +
         ops::where(ops::not_equal(target, -1), x, 0);
}

Value kl_divergence(Call& call, Value x, Value target) {
  if (call.flag("log_target")) return ops::exp(target) * (target - x);
  return call.invoke("aten::xlogy", {{"self", target}, {"other", target}}).value() - target * x;
}

Value binary_cross_entropy(Call& /*call*/, Value x, Value target) {
  constexpr double kLowestLogarithm = -100;
  ops::check_all(ops::logical_and(ops::greater_equal(x, 0), ops::less_equal(x, 1)),
                 "binary_cross_entropy takes probabilities between 0 and 1");
  // The inner choices keep a saturated probability from making the gradient NaN.
  const Value is_zero = ops::equal(x, 0);
  const Value is_one = ops::equal(x, 1);
  const Value log_true = ops::where(is_zero, kLowestLogarithm, ops::log(ops::where(is_zero, 1, x)));
  const Value log_false = ops::where(is_one, kLowestLogarithm, ops::log1p(-ops::where(is_one, 0, x)));
  return (target - 1) * ops::maximum(log_false, kLowestLogarithm) - target * ops::maximum(log_true, kLowestLogarithm);
}

Value binary_cross_entropy_with_logits(Call& call, Value x, Value target) {
  Value surprise = -call.invoke("aten::log_sigmoid", {{"self", x}}).value();
  if (call.has("pos_weight")) surprise = surprise * ((call.tensor_as("pos_weight", x.dtype()) - 1) * target + 1);
  return (1 - target) * x + surprise;
}

Value poisson_nll(Call& call, Value x, Value target) {
  const double epsilon = call.real("eps");
  const Value loss = call.flag("log_input") ? ops::exp(x) - target * x : x - target * ops::log(x + epsilon);
  if (!call.flag("full")) return loss;
  const Value small = ops::less_equal(target, 1);
  const Value count = ops::where(small, 1, target);
  const Value stirling = count * ops::log(count) - count + ops::log(count * (2 * std::numbers::pi)) * 0.5;
  return loss + ops::where(small, 0, stirling);
}

Value margin_ranking(Call& call) {
  const Operands operands = Operands::floating(call, {"input1", "input2", "target"});
  const Value lead = operands["target"] * (operands["input1"] - operands["input2"]);
  return operands.rounded(reduced_losses(call, hinge(call.number("margin") - lead)));
}

Value cosine_embedding(Call& call) {
  constexpr double kEpsilon = 1e-12;
  const Operands operands = Operands::floating(call, {"input1", "input2"});
  const Value a = operands["input1"];
  const Value b = operands["input2"];
  const Value target = operands["target"];
  const auto dot = [](Value p, Value q) { return ops::sum(p * q, {.axes = {-1}}); };
  const Value cosine = dot(a, b) / ops::sqrt((dot(a, a) + kEpsilon) * (dot(b, b) + kEpsilon));
  const Value losses = ops::where(ops::equal(target, 1), 1 - cosine, 0) +
                       ops::where(ops::equal(target, -1), hinge(cosine - call.number("margin")), 0);
  return operands.rounded(reduced_losses(call, losses));
}

Value triplet_margin(Call& call) {
  const Operands operands = Operands::floating(call, {"anchor", "positive", "negative"});
  const auto distance = [&](std::string_view from, std::string_view to) {
    return call
        .invoke("aten::pairwise_distance", {{"x1", operands[from]},
                                            {"x2", operands[to]},
                                            {"p", call.real("p")},
                                            {"eps", call.real("eps")},
                                            {"keepdim", false}})
        .value();
  };
  Value away = distance("anchor", "negative");
  if (call.flag("swap")) away = ops::minimum(away, distance("positive", "negative"));
  const Value losses = hinge(call.number("margin") + distance("anchor", "positive") - away);
  return ops::to_dtype(reduced_losses(call, losses), real_dtype(operands.result_dtype()));
}

void add_losses(MappingTable& table) {
  table.declare(Trait::Kink, {"aten::l1_loss", "aten::smooth_l1_loss", "aten::huber_loss"});
  table.declare(Trait::Sum, {"aten::mse_loss", "aten::l1_loss", "aten::smooth_l1_loss", "aten::huber_loss"});

  table.add("aten::l1_loss", elementwise_loss(absolute_error));
  table.add("aten::mse_loss", elementwise_loss(squared_error));
  table.add("aten::smooth_l1_loss", elementwise_loss(smooth_l1));
  table.add("aten::huber_loss", elementwise_loss(huber, "self"));
  table.add("aten::soft_margin_loss", elementwise_loss(soft_margin, "self"));
  table.add("aten::hinge_embedding_loss", elementwise_loss(hinge_embedding, "self"));
  table.add("aten::kl_div", elementwise_loss(kl_divergence));
  table.add("aten::binary_cross_entropy", elementwise_loss(binary_cross_entropy));
  table.add("aten::binary_cross_entropy_with_logits", elementwise_loss(binary_cross_entropy_with_logits, "target"));
  table.add("aten::poisson_nll_loss", elementwise_loss(poisson_nll));
  table.add("aten::margin_ranking_loss", margin_ranking);
  table.add("aten::cosine_embedding_loss", cosine_embedding);
  table.add("aten::triplet_margin_loss", triplet_margin);
}

const MappingGroup kLosses(add_losses);

}  // namespace
}  // namespace lockstep::aten
