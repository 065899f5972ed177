#include <algorithm>

#include "mappings/source_tensor.h"
#include "mappings/table.h"
#include "ops/autograd/ops.h"
#include "ops/build.h"
#include "ops/movement/ops.h"
#include "runtime/planning/liveness.h"
#include "runtime/transforms/differentiate.h"

namespace lockstep {
namespace {

/// A result of a loop or a branch is a new value here. In PyTorch it may be a tensor that the outputs were computed
/// from in there or before, and that part of its gradient would be lost.
void require_own_history(const Values& outputs, const Values& inputs) {
  const auto has_gradient = [](const Node& node) { return node.op().gradient_kind != GradientKind::Zero; };
  for (const Value input : inputs) {
    const Node* source = input.producer();
    if (source == nullptr || source->bodies().empty()) continue;
    Values used = outputs;
    for (const Node* node : ancestors_of(outputs, [&](const Node& n) { return &n != source && has_gradient(n); }))
      std::ranges::copy(values_read_by(*node), std::back_inserter(used));
    Values handed_on = source->inputs();
    for (const Block* body : source->bodies()) std::ranges::copy(body->results, std::back_inserter(handed_on));
    const auto is_related = [&](Value value) {
      return value != input && is_floating(real_dtype(value.dtype())) && !value.constant() &&
             (value.producer() == source || std::ranges::count(handed_on, value) > 0);
    };
    if (std::ranges::any_of(used, is_related)) {
      throw Error::unsupported("this differentiates by a result of a loop or a branch, which others may depend on")
          .add_line("Differentiate by a clone() of it.");
    }
  }
}

/// `torch.autograd.grad` inside a model, as force fields have it.
SourceValue grad(Call& call) {
  const Values outputs = call.tensors("outputs");
  Values cotangents = call.tensors("grad_outputs");
  cotangents.resize(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (cotangents[i]) continue;
    ops::check_that(call.graph(), eq(product(outputs[i].shape()), 1),
                    format_text("the gradient of {} needs grad_outputs, since it is not a scalar", outputs[i]));
    cotangents[i] = ops::filled_like(outputs[i], 1);
  }
  const bool differentiable = call.flag("create_graph");
  const bool allow_unused = call.flag("allow_unused");
  call.waive("retain_graph");

  const Values inputs = call.tensors("inputs");
  require_own_history(outputs, inputs);
  const int first_value = call.graph().value_count();
  const Values gradients = gradients_of(outputs, cotangents, inputs);
  const auto is_new = [&](const Node& node) { return node.output().id() >= first_value; };
  if (allow_unused && std::ranges::any_of(ancestors_of(gradients, is_new), [](const Node* n) { return n->is("if"); }))
    throw Error::unsupported("with allow_unused, a branch on data may decide whether this gradient is None");

  SourceValues results;
  for (const Value gradient : gradients) {
    if (!gradient && !allow_unused) throw Error::bad_input("the outputs do not depend on a tensor to differentiate by");
    results.emplace_back(gradient && !differentiable ? ops::detach(gradient) : gradient);
  }
  return SourceValue::list(results);
}

SourceValue custom_backward(Call& call) {
  const std::shared_ptr<SourceTensor> result = call.argument("result").tensor();
  return std::make_shared<SourceTensor>(ops::custom_backward(result->read(), call.tensor("operand")), result->order());
}

void add_autograd(MappingTable& table) {
  table.add("aten::grad", grad);
  table.add("lockstep::custom_backward", custom_backward);
}

const MappingGroup kAutograd(add_autograd);

}  // namespace
}  // namespace lockstep
