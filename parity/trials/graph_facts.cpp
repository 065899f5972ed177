#include "parity/trials/graph_facts.h"

#include <algorithm>
#include <unordered_map>

#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/pooling/ops.h"
#include "ops/quantization/compose.h"
#include "ops/structure/ops.h"
#include "parity/verdict/statistics.h"
#include "runtime/execution/interpreter.h"
#include "runtime/planning/liveness.h"

namespace lockstep::parity {
namespace {

/// Compares two graphs node by node, whatever their values' names and origins.
class GraphMatch {
 public:
  bool same(const Block& a, const Block& b) {
    const auto same_node = [&](const Node* x, const Node* y) { return same(*x, *y); };
    return define(a.parameters, b.parameters) && std::ranges::equal(a.nodes, b.nodes, same_node) &&
           same(a.results, b.results);
  }

 private:
  bool same(const Node& a, const Node& b) {
    const auto same_attribute = [](const Attribute& x, const Attribute& y) {
      return x.text == y.text && identical(x.items, y.items);
    };
    const auto same_body = [&](const Block* x, const Block* y) { return same(*x, *y); };
    return &a.op() == &b.op() && same(a.inputs(), b.inputs()) &&
           std::ranges::equal(a.attributes(), b.attributes(), same_attribute) &&
           std::ranges::equal(a.bodies(), b.bodies(), same_body) && define(a.outputs(), b.outputs());
  }

  bool same(const Values& a, const Values& b) const {
    return std::ranges::equal(a, b, [&](Value x, Value y) {
      if (!x || !y) return !x && !y;
      return x.constant() ? y.constant() && same_bytes(x.constant(), y.constant()) : twins_.at(x.id()) == y;
    });
  }

  bool define(const Values& a, const Values& b) {
    for (size_t i = 0; i < a.size() && i < b.size(); ++i) twins_[a[i].id()] = b[i];
    return std::ranges::equal(a, b, {}, &Value::dtype, &Value::dtype);
  }

  std::unordered_map<int, Value> twins_;
};

void mark_varying(const Block& block, std::vector<bool>& varies) {
  const auto mark = [&](const Values& values) {
    for (const Value value : values) varies[value.id()] = true;
  };
  mark(block.parameters);
  for (const Node* node : block.nodes) {
    for (const Block* body : node->bodies()) mark_varying(*body, varies);
    if (std::ranges::any_of(values_read_by(*node), [&](Value value) { return value && varies[value.id()]; }))
      mark(node->outputs());
  }
}

/// Marks the values whose elements the block's results may depend on.
void mark_needed(const Block& block, std::vector<bool>& needed) {
  for (const Value result : block.results) needed[result.id()] = true;
  for (size_t i = block.nodes.size(); i-- > 0;) {
    const Node& node = *block.nodes[i];
    // What a `bind` reads goes on as a size, where it cannot be followed.
    if (!node.is("bind") && std::ranges::none_of(node.outputs(), [&](Value output) { return needed[output.id()]; }))
      continue;
    for (const Value input : node.inputs()) {
      if (input) needed[input.id()] = true;
    }
    for (const Block* body : node.bodies()) mark_needed(*body, needed);
  }
}

int64_t count_weights(const Model& model, bool (*counts)(DType)) {
  int64_t count = 0;
  for_each_node(model.graph->main(), [&](const Node& node) {
    for (const Value operand : node.inputs()) {
      if (operand && counts(operand.dtype()) && operand.constant().count() > 1) count += operand.constant().count();
    }
  });
  return count;
}

bool is_one_of(const Node& node, std::initializer_list<const OpDef*> ops) {
  return std::ranges::count(ops, &node.op()) > 0;
}

/// The operands whose elements a node hands on as they are.
Values passed_on_by(const Node& node) {
  using namespace ops;
  if (is_one_of(node, {&concat_op(), &splice_op(), &maximum_op(), &minimum_op()})) return node.inputs();
  if (&node.op() == &where_op()) return {node.input(1), node.input(2)};
  const bool moves = is_one_of(node, {&reshape_op(), &detach_op(), &cast_op(), &broadcast_op(), &permute_op(),
                                      &slice_op(), &pad_op(), &take_op(), &gather_op(), &wrap_index_op(), &clamp_op()});
  return moves ? Values{node.input()} : Values();
}

std::optional<Provenance> shifted(std::optional<Provenance> provenance, Value by, int64_t sign) {
  const Tensor offsets = provenance && is_integer(by.dtype()) ? evaluate_constant(by) : Tensor();
  if (!offsets || offsets.count() == 0) return std::nullopt;
  constexpr int64_t kFar = int64_t{1} << 40;
  const auto [least, largest] = std::ranges::minmax(offsets.integers());
  if (least < -kFar || largest > kFar) return std::nullopt;
  provenance->least_offset += std::min(sign * least, sign * largest);
  provenance->largest_offset += std::max(sign * least, sign * largest);
  return provenance;
}

std::optional<double> number_in(Value value) {
  const Tensor tensor = product(value.shape()).is(1) ? evaluate_constant(value) : Tensor();
  return tensor ? std::optional(tensor.reals().front()) : std::nullopt;
}

}  // namespace

bool is_same_model(const Model& a, const Model& b) {
  return &a == &b ||
         (GraphMatch().same(a.graph->main(), b.graph->main()) &&
          std::ranges::equal(a.state, b.state, same_bytes, &StateVariable::initial, &StateVariable::initial));
}

bool has_half_precision(const Model& model) {
  const auto any_half = [](const Values& values) {
    return std::ranges::any_of(values, [](Value value) { return value && is_half(value.dtype()); });
  };
  bool found = false;
  for_each_node(model.graph->main(),
                [&](const Node& node) { found = found || any_half(node.inputs()) || any_half(node.outputs()); });
  return found;
}

int64_t half_precision_weights(const Model& model) { return count_weights(model, is_half); }

int64_t weight_count(const Model& model) { return count_weights(model, is_inexact); }

std::set<std::string> position_sizes(const Model& model) {
  std::set<std::string> names;
  for_each_node(model.graph->main(), [&](const Node& node) {
    if (&node.op() != &ops::iota_op()) return;
    for (const Expr& symbol : symbols_read_by(node)) names.insert(*symbol.symbol_name());
  });
  return names;
}

std::vector<bool> values_that_vary(const Model& model) {
  std::vector<bool> varies(model.graph->value_count(), false);
  mark_varying(model.graph->main(), varies);
  return varies;
}

std::vector<bool> inputs_that_count(const Model& model) {
  std::vector<bool> needed(model.graph->value_count(), false);
  mark_needed(model.graph->main(), needed);
  std::vector<bool> counts;
  for (size_t i = 0; i < model.inputs.size(); ++i) counts.push_back(needed[model.graph->main().parameters[i].id()]);
  return counts;
}

std::vector<std::optional<Provenance>> provenances(const Model& model) {
  std::vector<std::optional<Provenance>> found(model.graph->value_count());
  for (size_t i = 0; i < model.inputs.size(); ++i) found[model.graph->main().parameters[i].id()] = {i};
  for_each_node(model.graph->main(), [&](const Node& node) {
    if (node.outputs().size() != 1) return;
    std::optional<Provenance>& result = found[node.output().id()];
    for (const Value operand : passed_on_by(node)) {
      // A mask that was made of an input says nothing of its range.
      if (!result && operand && node.output().dtype() != DType::Bool) result = found[operand.id()];
    }
    const bool adds = &node.op() == &ops::add_op();
    if (adds || &node.op() == &ops::sub_op()) result = shifted(found[node.input(0).id()], node.input(1), adds ? 1 : -1);
    if (adds && !result) result = shifted(found[node.input(1).id()], node.input(0), 1);
  });
  return found;
}

std::vector<size_t> inputs_that_are_flags(const Model& model) {
  const std::vector<std::optional<Provenance>> provenance = provenances(model);
  std::vector<size_t> flags;
  for_each_node(model.graph->main(), [&](const Node& node) {
    if (node.outputs().size() != 1 || node.output().dtype() != DType::Bool) return;
    for (const Value operand : node.inputs()) {
      if (operand && provenance[operand.id()]) flags.push_back(provenance[operand.id()]->input);
    }
  });
  return flags;
}

std::vector<double> kinks_of(const Node& node) {
  if (&node.op() != &ops::quantize_op()) return node.op().kinks;
  const std::optional<double> scale = number_in(node.input(1));
  const std::optional<double> zero = node.input(2) ? number_in(node.input(2)) : 0;
  if (!scale || !zero) return {};
  const auto [low, high] = ops::code_limits(ops::QuantizeAttributes::of(node));
  return {(static_cast<double>(low) - *zero) * *scale, (static_cast<double>(high) - *zero) * *scale};
}

bool is_calibrated(const Model& model) {
  bool found = false;
  for_each_node(model.graph->main(), [&](const Node& node) {
    found = found || (&node.op() == &ops::quantize_op() && !kinks_of(node).empty());
  });
  return found;
}

std::vector<RoundedInput> rounded_inputs(const Model& model) {
  using namespace ops;
  // By value id, how much of an input one unit of the value stands for.
  std::vector<std::optional<RoundedInput>> units(model.graph->value_count());
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (is_floating(model.inputs[i].type.dtype)) units[model.graph->main().parameters[i].id()] = {i};
  }
  std::vector<RoundedInput> rounded;
  for_each_node(model.graph->main(), [&](const Node& node) {
    if (node.outputs().empty()) return;
    std::optional<RoundedInput>& unit = units[node.output(0).id()];
    const bool keeps_units = is_one_of(node, {&relu_op(), &hardtanh_op(), &abs_op(), &neg_op(), &max_pool_op()});
    for (const Value operand : keeps_units ? Values{node.input(0)} : passed_on_by(node)) {
      if (!unit && operand) unit = units[operand.id()];
    }
    const bool to_even = is_one_of(node, {&round_op(), &quantize_op()});
    const bool rounds = to_even || is_one_of(node, {&floor_op(), &ceil_op(), &trunc_op()});
    if (!rounds && !is_one_of(node, {&add_op(), &sub_op(), &mul_op(), &div_op()})) return;
    const size_t own = &node.op() == &mul_op() && !units[node.input(0).id()] ? 1 : 0;
    std::optional<RoundedInput> read = units[node.input(own).id()];
    const std::optional<double> number = !read || node.inputs().size() == 1 ? 1 : number_in(node.input(1 - own));
    if (!read || !number) return;
    if (&node.op() == &mul_op()) read->step /= *number;
    if (is_one_of(node, {&div_op(), &quantize_op()})) read->step *= *number;
    if (rounds) {
      rounded.push_back({read->input, std::abs(read->step), to_even});
    } else {
      unit = read;
    }
  });
  return rounded;
}

std::vector<Lookup> lookups_in(const Model& model) {
  using namespace ops;
  const std::vector<std::optional<Provenance>> provenance = provenances(model);
  std::vector<Lookup> lookups;
  for_each_node(model.graph->main(), [&](const Node& node) {
    const bool wraps = &node.op() == &wrap_index_op();
    if (!wraps && !is_one_of(node, {&take_op(), &put_op(), &gather_op(), &scatter_op()})) return;
    const std::optional<Provenance>& index = provenance[node.input(wraps ? 0 : 1).id()];
    if (!index || !is_integer(model.inputs[index->input].type.dtype)) return;
    // The first attribute of each is the size, or the axis.
    const Expr& attribute = node.attributes().front().items.front();
    const bool takes_rows = &node.op() == &take_op() && attribute.is(0);
    lookups.push_back({*index, wraps ? attribute : node.input().size(attribute.integer()),
                       takes_rows ? node.input().constant() : Tensor()});
  });
  return lookups;
}

}  // namespace lockstep::parity
