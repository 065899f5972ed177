#include "writer/rules/common.h"

#include "ops/reduction/ops.h"

namespace lockstep::writer {

Expr lowest_of(DType dtype) { return is_floating(dtype) ? Expr(-kInfinity) : Expr(integer_limits(dtype).lowest); }

Expr highest_of(DType dtype) { return is_floating(dtype) ? Expr(kInfinity) : Expr(integer_limits(dtype).largest); }

Value ints(const Call& call, const Dims& numbers) { return vector_of(call.graph(), to_shape(numbers)); }

TensorType resized(Value x, int64_t axis, const Expr& size) {
  TensorType type = x.type();
  type.shape[normalize_axis(axis, x.rank())] = size;
  return type;
}

Value positions_along(Value x, int64_t axis) { return laid_along(indices(x.graph(), x.size(axis)), x, axis); }

Value laid_along(Value vector, Value x, int64_t axis) {
  Shape shape(x.rank() - normalize_axis(axis, x.rank()), 1);
  shape.front() = vector.size(0);
  return reshaped(vector, shape);
}

Value any_of(Value mask) { return greater(sum(to_dtype(mask, DType::I64), {.axes = axis_range(0, mask.rank())}), 0); }

const Node* producer_of(Value value, std::string_view op) {
  return value && value.producer() != nullptr && value.producer()->is(op) ? value.producer() : nullptr;
}

Values repeat_while(const Values& initial, const std::function<Value(const Values&)>& condition,
                    const std::function<Values(const Values&)>& body) {
  Graph& graph = initial.front().graph();
  Block& block = graph.new_block();
  {
    const Graph::BlockScope scope(graph, block);
    for (const Value value : initial) graph.parameter(value.type());
    Values next = body(block.parameters);
    for (size_t i = 0; i < next.size(); ++i) next[i] = reshaped(next[i], initial[i].shape());
    block.results = {condition(next)};
    block.results.insert(block.results.end(), next.begin(), next.end());
  }
  return while_loop(condition(initial), initial, block);
}

Value floor_quotient(const Call& call, Value a, Value b) {
  const Value quotient = call.emit("Div", {a, b});
  if (is_unsigned(a.dtype())) return quotient;
  // Mod has the divisor's sign, so it differs from what the truncated quotient leaves just where that is too large.
  return quotient - to_dtype(not_equal(a - quotient * b, call.emit("Mod", {a, b})), a.dtype());
}

void require_opset(const Call& call, int64_t opset, std::string_view what) {
  if (call.opset() >= opset) return;
  throw Error::unsupported("opset {} has no {}; it needs --opset {} or later", call.opset(), what, opset);
}

}  // namespace lockstep::writer
