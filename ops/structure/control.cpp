#include "ops/structure/control.h"

#include <algorithm>
#include <span>

#include "ops/build.h"
#include "ops/shape_rule.h"
#include "ops/structure/ops.h"

namespace lockstep::ops {
namespace {

void require_condition(const Values& values) {
  const Value condition = values.empty() ? Value() : values.front();
  if (!condition || condition.dtype() != DType::Bool || is_violated(eq(product(condition.shape()), 1))) {
    throw Error::bad_input("a condition must be one bool, but is {}", condition);
  }
}

void require_alike(const OpDef& op, std::span<const Value> values, const TensorTypes& types) {
  const auto alike = [](Value value, const TensorType& type) {
    return value && value.dtype() == type.dtype && value.rank() == type.rank();
  };
  if (!std::equal(values.begin(), values.end(), types.begin(), types.end(), alike)) {
    throw Error::unsupported(
        "`{}` gives [{}] or {} depending on the data, but dtypes and ranks are fixed at conversion", op.name,
        join(values, ","), types);
  }
}

/// The types of `first`, with a fresh symbol for each size at which `second` may differ.
TensorTypes either_types(const Values& first, const Values& second) {
  TensorTypes types;
  for (size_t i = 0; i < first.size(); ++i) {
    TensorType& type = types.emplace_back(first[i].type());
    if (i >= second.size() || second[i].rank() != type.rank()) continue;
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (!identical(type.shape[axis], second[i].size(axis))) type.shape[axis] = first[i].graph().fresh_size("size");
    }
  }
  return types;
}

Values add_checked(const OpDef& op, const Values& inputs, const std::vector<const Block*>& bodies,
                   const TensorTypes& outputs) {
  check_control(op, inputs, bodies, outputs);
  return inputs.front().graph().add_control(op, inputs, bodies, outputs).outputs();
}

}  // namespace

void check_control(const OpDef& op, const Values& inputs, const std::vector<const Block*>& bodies,
                   const TensorTypes& outputs) {
  const bool is_loop = &op == &while_op();
  if (bodies.size() != (is_loop ? 1 : 2)) throw Error::bad_input("`{}` cannot have {} bodies", op.name, bodies.size());
  require_condition(inputs);
  for (const Block* body : bodies) {
    if (is_loop) require_condition(body->results);
    require_alike(op, std::span(body->results).subspan(is_loop ? 1 : 0), outputs);
    require_alike(op, body->parameters, is_loop ? outputs : TensorTypes());
  }
  require_alike(op, std::span(inputs).subspan(1), is_loop ? outputs : TensorTypes());
}

Values if_else(Value condition, const Block& when_true, const Block& when_false) {
  return add_checked(if_op(), {condition}, {&when_true, &when_false},
                     either_types(when_true.results, when_false.results));
}

Values while_loop(Value condition, const Values& initial, const Block& body) {
  Values inputs = initial;
  inputs.insert(inputs.begin(), condition);
  return add_checked(while_op(), inputs, {&body}, either_types(initial, body.parameters));
}

}  // namespace lockstep::ops
