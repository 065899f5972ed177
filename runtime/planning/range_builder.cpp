#include "runtime/planning/range_builder.h"

#include <algorithm>

#include "ops/build.h"
#include "ops/structure/ops.h"
#include "runtime/planning/spare_room.h"

namespace lockstep {

SpecializedPiece RangeBuilder::build() {
  const std::unordered_set<const Node*> on_host = find_host_nodes(piece_, sizes_);
  duplicates_ = find_duplicates(piece_, on_host);
  for (const Node* node : piece_.nodes) {
    if (!on_host.contains(node)) visit(*node);
  }
  for (size_t i = 0; i < piece_.outputs.size(); ++i) {
    const Value output = piece_.outputs[i];
    if (on_host.contains(output.producer())) {
      specialization_.host_outputs.push_back(output);
      continue;
    }
    graph_->main().results.push_back(operand(output));
    specialization_.results.push_back({output, extent_of(output)});
    specialization_.wanted_on_host.push_back(piece_.wanted_on_host[i]);
  }
  add_host_part(piece_, on_host, duplicates_, sizes_, specialization_);
  specialization_.conditions = sizes_.take_conditions();
  return {std::move(graph_), std::move(specialization_)};
}

void RangeBuilder::visit(const Node& node) {
  if (node.is("check")) return sizes_.assume(to_bool(ops::CheckAttributes::of(node).condition));
  const Graph::OriginScope origin(*graph_, node.origin());
  if (const Rule rule = rule_for(node)) {
    const Built built = (this->*rule)(node);
    built_[node.output().id()] = built;
    return;
  }
  Values inputs;
  for (const Value input : node.inputs()) inputs.push_back(fixed_operand(input));
  const Node& copied = graph_->add(node.op(), std::move(inputs), sizes_.pinned(node.attributes()));
  for (size_t i = 0; i < node.outputs().size(); ++i) built_[node.output(i).id()] = {copied.output(i)};
}

Value RangeBuilder::original(Value source) const {
  const auto found = duplicates_.find(source.id());
  return found != duplicates_.end() ? found->second : source;
}

Extent RangeBuilder::extent_of(Value source) {
  if (!source) return {};
  const auto [entry, is_new] = built_.try_emplace(original(source).id());
  if (is_new) entry->second.extent = sizes_.extent_of(source.shape());
  return entry->second.extent;
}

int64_t RangeBuilder::room_of(const Values& sources) {
  std::optional<Expr> length;
  int64_t room = 0;
  for (const Value source : sources) {
    const Extent extent = extent_of(source);
    if (!extent.axis) continue;
    if (length) sizes_.assume(eq(*length, extent.length));
    length = extent.length;
    if (const Value value = built_[original(source).id()].value)
      room = std::max(room, value.size(*extent.axis).integer());
  }
  return room == 0 && length ? sizes_.room_for(*length) : room;
}

Value RangeBuilder::operand(Value source, int64_t room) {
  if (!source) return {};
  const Extent extent = extent_of(source);
  Value& value = built_[original(source).id()].value;
  if (extent.axis) sizes_.assume(le(extent.length, room));
  if (!value && source.constant()) value = graph_->constant(source.constant(), source.name());
  if (!value) {
    value = graph_->parameter({source.dtype(), shape_with_room(source.shape(), extent, room)});
    specialization_.parameters.push_back({original(source), extent});
  }
  if (!extent.axis) return value;
  const int64_t more = room - value.size(*extent.axis).integer();
  return more > 0 ? ops::padded(value, *extent.axis, 0, more) : ops::narrowed(value, *extent.axis, 0, room);
}

Value RangeBuilder::exact_operand(Value source) {
  const Extent extent = extent_of(source);
  return operand(source, extent.axis ? sizes_.pinned(extent.length).integer() : 0);
}

Value RangeBuilder::fixed_operand(Value source) {
  if (extent_of(source).axis) refuse_range();
  return operand(source, 0);
}

Value RangeBuilder::filled_operand(Value source, int64_t room, const Expr& fill) {
  const Extent extent = extent_of(source);
  const Value value = operand(source, room);
  return extent.axis ? with_room_filled(value, *extent.axis, number(extent.length), fill) : value;
}

Expr RangeBuilder::size_of(Value source, int64_t axis) {
  const Extent extent = extent_of(source);
  if (extent.axis == normalize_axis(axis, source.rank())) return extent.length;
  const Value value = built_[original(source).id()].value;
  return value ? value.size(axis) : sizes_.pinned(source.size(axis));
}

Shape RangeBuilder::shape_with_room(const Shape& shape, const Extent& extent, int64_t room) {
  Shape result;
  for (const Expr& size : shape) result.push_back(extent.axis == std::ssize(result) ? room : sizes_.pinned(size));
  return result;
}

Value RangeBuilder::number(const Expr& expr) {
  if (expr.is_constant()) return ops::scalar(*graph_, expr, DType::I64);
  Value& value = numbers_[expr.hash()];
  if (!value) {
    value = graph_->parameter({DType::I64, {}});
    specialization_.parameters.push_back({.extent = {.length = expr}});
  }
  return value;
}

Value RangeBuilder::copy(const Node& node, Values inputs) {
  return graph_->add(node.op(), std::move(inputs), sizes_.pinned(node.attributes())).output();
}

}  // namespace lockstep
