#include <limits>

#include "mappings/aten/layers.h"
#include "mappings/aten/losses.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/recurrent/compose.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"

// The losses whose targets name classes.
namespace lockstep::aten {
namespace {

int64_t class_axis(Value scores) { return scores.rank() > 1 ? 1 : 0; }

/// The score of each label.
Value picked(Value scores, Value labels) {
  const int64_t axis = class_axis(scores);
  Shape shape = scores.shape();
  shape.at(axis) = 1;
  return ops::squeezed(ops::gather(scores, ops::reshaped(labels, shape), {.axis = axis}), axis);
}

/// The sum over the classes, by their weights where those are given.
Value weighted_total(Value terms, Value weight) {
  const int64_t axis = class_axis(terms);
  return ops::sum(weight ? terms * lying_along(weight, axis, terms.rank()) : terms, {.axes = {axis}});
}

/// The loss, and the total weight of the labels that count.
Values labelled_loss(Call& call, Value log_probabilities, Value weight, double smoothing) {
  const int64_t axis = class_axis(log_probabilities);
  Shape shape = log_probabilities.shape();
  const Expr classes = log_probabilities.size(axis);
  shape.erase(shape.begin() + axis);
  const Value target = ops::reshaped(call.tensor_as("target", DType::I64), shape);
  const Value counts = ops::not_equal(target, call.number("ignore_index"));
  const Value labels = ops::where(counts, target, 0);
  const Value weights =
      ops::where(counts, weight ? ops::take(weight, labels) : ops::scalar_like(log_probabilities, 1), 0);
  Value losses = -picked(log_probabilities, labels) * weights;
  if (smoothing > 0)
    losses = losses * (1 - smoothing) - weighted_total(log_probabilities, weight) * smoothing / classes;
  return {reduced_losses(call, ops::where(counts, losses, 0), weights),
          ops::sum(weights, {.axes = axis_range(0, weights.rank())})};
}

Values nll_loss(Call& call) {
  const Operands operands = Operands::promoted(call, {"self"});
  const Values results = labelled_loss(call, operands["self"], operands["weight"], 0);
  const bool keeps_weight = reduction_of(call) != LossReduction::None || results[0].rank() == 0;
  return {operands.rounded(results[0]), operands.rounded(keeps_weight ? results[1] : ops::zeros_like(results[1]))};
}

Value cross_entropy(Call& call) {
  const Operands operands = Operands::promoted(call, {"self"});
  const Value scores = operands["self"];
  const Value log_probabilities = ops::log_softmax(scores, {.axis = class_axis(scores)});
  const double smoothing = call.real("label_smoothing");
  if (!is_floating(call.tensor("target").dtype())) {
    return operands.rounded(labelled_loss(call, log_probabilities, operands["weight"], smoothing).front());
  }
  const Operands soft = Operands::promoted(call, {"self", "target", "weight"});
  const Value target =
      soft["target"] * (1 - smoothing) + true_div(smoothing, max_of(scores.size(class_axis(scores)), 1));
  const Value terms = ops::to_dtype(log_probabilities, target.dtype()) * target;
  // Negating last gives a perfect score PyTorch's -0.
  const Value loss = -reduced_losses(call, weighted_total(terms, soft["weight"]));
  const Expr has_no_classes = eq(scores.size(class_axis(scores)), 0);
  if (reduction_of(call) != LossReduction::Mean || provably(!has_no_classes)) return soft.rounded(loss);
  return soft.rounded(ops::where(ops::scalar(call.graph(), has_no_classes, DType::Bool),
                                 std::numeric_limits<double>::quiet_NaN(), loss));
}

/// [samples, classes] from that, from one sample, or from one score.
Value as_rows(Value x) { return x.rank() == 2 ? x : ops::reshaped(x, {1, product(x.shape())}); }

/// Unlike `relu`, it turns NaN into 0.
Value where_positive(Value x) { return ops::where(ops::greater(x, 0), x, 0); }

Value multi_margin(Call& call) {
  const Operands operands = Operands::promoted(call, {"self"});
  const Value scores = as_rows(operands["self"]);
  const Value target = call.tensor("target");
  const Value labels = ops::reshaped(target, {scores.size(0), 1});
  const Value gaps = where_positive(call.number("margin") - ops::gather(scores, labels, {.axis = 1}) + scores);
  Value terms = call.real("p") == 1 ? gaps : gaps * gaps;
  if (call.has("weight")) terms = terms * ops::take(ops::flattened(operands["weight"]), labels);
  terms = ops::where(ops::equal(labels, ops::indices(call.graph(), scores.size(1))), 0, terms);
  const Value losses = ops::mean(terms, {.axes = {1}});
  return operands.rounded(reduced_losses(call, target.rank() == 0 ? ops::squeezed(losses, 0) : losses));
}

/// A row of targets ends at its first -1. Also gives which classes are among them.
Values multilabel_margin(Call& call) {
  const Operands operands = Operands::promoted(call, {"self"});
  const Value scores = as_rows(operands["self"]);
  const Value target = as_rows(call.tensor("target"));
  const Value listed = ops::equal(ops::cumsum(ops::to_dtype(ops::less(target, 0), DType::I64)), 0);
  const Value mentions =
      ops::scatter(ops::zeros_like(scores), ops::where(listed, target, 0), ops::to_dtype(listed, scores.dtype()),
                   {.axis = 1, .combine = ops::ScatterAttributes::Combine::Add});
  const Value is_target = ops::minimum(mentions, 1);
  const Value gaps = where_positive(1 - ops::unsqueezed(scores, 2) + ops::unsqueezed(scores, 1));
  const Value pairs = ops::unsqueezed(mentions, 2) * ops::unsqueezed(1 - is_target, 1);
  const Value losses = ops::sum(ops::where(ops::greater(pairs, 0), gaps * pairs, 0), {.axes = {1, 2}}) / scores.size(1);
  const Shape shape = call.tensor("self").shape();
  return {operands.rounded(reduced_losses(call, shape.size() == 2 ? losses : ops::squeezed(losses, 0))),
          operands.rounded(ops::reshaped(is_target, shape))};
}

/// The labels [batch, 2 * longest + 1] that an alignment passes through: a blank around every target.
Value ctc_states(Call& call, Value lengths) {
  const Value targets = call.tensor_as("targets", DType::I64);
  const int64_t blank = call.integer("blank");
  const Expr& batch = lengths.size(0);
  const Expr longest =
      targets.rank() == 2 ? targets.size(1) : ops::read_size(ops::max(lengths, {.axes = {0}}), "labels");
  ops::check_all(ops::logical_and(ops::greater_equal(lengths, 0), ops::less_equal(lengths, longest)),
                 "ctc_loss takes target lengths that fit its targets");
  const Value starts =
      targets.rank() == 2 ? ops::indices(call.graph(), batch) * longest : ops::cumsum(lengths, {.exclusive = true});
  const Value states = ops::indices(call.graph(), 2 * longest + 1);
  const Value is_label =
      ops::logical_and(ops::equal(ops::remainder(states, 2), 1), ops::less(states, ops::unsqueezed(lengths, 1) * 2));
  const Value places = ops::where(is_label, ops::unsqueezed(starts, 1) + states / 2 + 1, 0);
  return ops::take(ops::padded(ops::flattened(targets), 0, 1, 0, blank), places);
}

/// The negative log-likelihood of each sequence, by the forward algorithm.
Value ctc_costs(Value log_probabilities, Value states, Value input_lengths, Value target_lengths) {
  // Infinity in its place would make the gradient NaN.
  constexpr double kImpossible = -1e30;
  const auto shifted = [](Value x, int64_t by, const Expr& fill) {
    return ops::narrowed(ops::padded(x, 1, by, 0, fill), 1, 0, x.size(1));
  };
  const Value may_skip = ops::not_equal(states, shifted(states, 2, -1));
  const Value start =
      shifted(ops::filled(states.graph(), states.shape(), kImpossible, log_probabilities.dtype()), 1, 0);
  const Value finite = ops::maximum(log_probabilities, kImpossible);
  const auto advance = [&](Value step, const Values& carried) -> Values {
    const Value before = carried.front();
    const Value skipping = ops::where(may_skip, shifted(before, 2, kImpossible), kImpossible);
    const Value arriving = ops::log_add_exp(ops::log_add_exp(before, shifted(before, 1, kImpossible)), skipping);
    const Value after = arriving + ops::gather(ops::take(finite, step), states, {.axis = 1});
    return {ops::where(ops::less(step, ops::unsqueezed(input_lengths, 1)), after, before)};
  };
  const Value paths = ops::iterate(ops::max(input_lengths, {.axes = {0}}), {start}, advance).front();
  const Value likelihood = picked(ops::log_add_exp(paths, shifted(paths, 1, kImpossible)), target_lengths * 2);
  return ops::where(ops::less(likelihood, kImpossible / 2), kInfinity, -likelihood);
}

Value ctc_loss(Call& call) {
  const Value given = call.tensor("log_probs");
  const Value log_probabilities = with_rank(call, given.rank() == 2 ? ops::unsqueezed(given, 1) : given, 3);
  const auto lengths = [&](std::string_view name) {
    const Value list =
        call.is_tensor(name) ? call.tensor_as(name, DType::I64) : ops::vector_of(call.graph(), call.numbers(name));
    return ops::reshaped(list, {log_probabilities.size(1)});
  };
  const Value input_lengths = lengths("input_lengths");
  const Value target_lengths = lengths("target_lengths");
  ops::check_all(ops::less_equal(input_lengths, given.size(0)), "ctc_loss takes input lengths that fit its input");
  Value costs = ctc_costs(log_probabilities, ctc_states(call, target_lengths), input_lengths, target_lengths);

  // PyTorch's gradient takes the input to be normalized, and adds that of the total probability.
  const Value counts = ops::less(ops::unsqueezed(ops::indices(call.graph(), given.size(0)), 1), input_lengths);
  const Value totals =
      ops::sum(ops::exp(ops::where(ops::unsqueezed(counts, 2), log_probabilities, 0)), {.axes = {0, 2}});
  costs = ops::redirect(costs, costs + ops::where(is_finite(totals), totals, 0));
  if (call.flag("zero_infinity")) costs = ops::where(ops::equal(costs, kInfinity), 0, costs);
  if (reduction_of(call) == LossReduction::Mean)
    costs = costs / ops::to_dtype(ops::maximum(target_lengths, 1), costs.dtype());
  return reduced_losses(call, given.rank() == 2 ? ops::squeezed(costs, 0) : costs);
}

void add_class_losses(MappingTable& table) {
  table.add({"aten::nll_loss", "aten::nll_loss2d", "aten::nll_loss_nd"},
            [](Call& call) { return nll_loss(call).front(); });
  table.add({"aten::nll_loss_forward", "aten::nll_loss2d_forward"}, nll_loss);
  table.add("aten::cross_entropy_loss", cross_entropy);
  table.add("aten::multi_margin_loss", multi_margin);
  table.add("aten::multilabel_margin_loss", [](Call& call) { return multilabel_margin(call).front(); });
  table.add("aten::multilabel_margin_loss_forward", multilabel_margin);
  table.add("aten::ctc_loss", ctc_loss);
}

const MappingGroup kClassLosses(add_class_losses);

}  // namespace
}  // namespace lockstep::aten
