#include "writer/table.h"

#include "ops/build.h"

namespace lockstep::writer {

void RuleTable::add(std::string_view op, Rule rule) {
  if (!rules_.emplace(op, std::move(rule)).second) throw Error::internal("{} has two rules for writing ONNX", op);
}

void RuleTable::add(std::initializer_list<std::string_view> ops, const Rule& rule) {
  for (const std::string_view op : ops) add(op, rule);
}

const Rule* RuleTable::find(std::string_view op) const {
  const auto found = rules_.find(op);
  return found == rules_.end() ? nullptr : &found->second;
}

RuleTable& rule_table() {
  static RuleTable table;
  return table;
}

Rule same_as(std::string_view type) {
  return [type](const Call& call) { return call.emit(type, call.node().inputs()); };
}

Rule computed_in(DType dtype, Rule rule) {
  return [dtype, rule = std::move(rule)](const Call& call) -> Results {
    const DType own = call.input().dtype();
    if (!is_floating(own) || size_of(own) >= size_of(dtype)) return rule(call);
    Values inputs = call.node().inputs();
    for (Value& input : inputs) input = input && input.dtype() == own ? ops::to_dtype(input, dtype) : input;
    Values results = call.again(inputs);
    for (size_t i = 0; i < results.size(); ++i) results[i] = ops::to_dtype(results[i], call.output(i).dtype());
    return results;
  };
}

}  // namespace lockstep::writer
