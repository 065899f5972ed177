#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::onnx {
namespace {

enum class Reduction : uint8_t { Mean, Sum, None };

/// Of log_probabilities[batch, classes, ...], with the targets and the classes' weights that the node gives.
Value negative_log_likelihood(Call& call, Value log_probabilities) {
  require_rank(call, log_probabilities, 2, kAnyRank);
  const Value x = widened(log_probabilities);
  const Value target = ops::to_dtype(input(call, 1), DType::I64);
  const Value counts = call.has("ignore_index") ? ops::not_equal(target, call.integer("ignore_index"))
                                                : ops::filled(call.graph(), target.shape(), true, DType::Bool);
  const Value classes = ops::where(counts, target, 0);
  const Value class_weights = widened(input(call, 2));
  const Value weight =
      class_weights ? ops::where(counts, ops::take(class_weights, classes), 0) : ops::to_dtype(counts, x.dtype());
  const Value picked = ops::squeezed(ops::gather(x, ops::unsqueezed(classes, 1), {.axis = 1}), 1);
  Value loss = ops::where(counts, -picked * weight, 0);

  const auto reduction = choice<Reduction>(
      call, "reduction", {{"mean", Reduction::Mean}, {"sum", Reduction::Sum}, {"none", Reduction::None}});
  const ops::SumAttributes all{.axes = axis_range(0, loss.rank())};
  if (reduction != Reduction::None) loss = ops::sum(loss, all);
  if (reduction == Reduction::Mean) loss = loss / ops::sum(weight, all);
  return ops::to_dtype(loss, log_probabilities.dtype());
}

SourceValue softmax_cross_entropy(Call& call) {
  const Value log_probabilities = ops::log_softmax(input(call), {.axis = 1});
  return results(call, {negative_log_likelihood(call, log_probabilities), log_probabilities});
}

void add_losses(MappingTable& table) {
  table.add("onnx::NegativeLogLikelihoodLoss", [](Call& call) { return negative_log_likelihood(call, input(call)); });
  table.add("onnx::SoftmaxCrossEntropyLoss", softmax_cross_entropy);
}

const MappingGroup kLosses(add_losses);

}  // namespace
}  // namespace lockstep::onnx
