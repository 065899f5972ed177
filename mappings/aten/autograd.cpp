#include "mappings/table.h"
#include "ops/build.h"
#include "ops/movement/ops.h"
#include "runtime/differentiate.h"

namespace lockstep {
namespace {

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

  SourceValues results;
  for (const Value gradient : gradients_of(outputs, cotangents, call.tensors("inputs"))) {
    if (!gradient && !allow_unused) throw Error::bad_input("the outputs do not depend on a tensor to differentiate by");
    results.emplace_back(gradient && !differentiable ? ops::detach(gradient) : gradient);
  }
  return SourceValue::list(results);
}

void add_autograd(MappingTable& table) { table.add("aten::grad", grad); }

const MappingGroup kAutograd(add_autograd);

}  // namespace
}  // namespace lockstep
