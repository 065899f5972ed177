#include "runtime/planning/simplify.h"

#include <algorithm>
#include <unordered_map>

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/movement/ops.h"
#include "runtime/execution/run_node.h"
#include "runtime/planning/liveness.h"

namespace lockstep {
namespace {

constexpr int64_t kSmallBytes = 64 << 10;
constexpr int64_t kMostGrowthBytes = 4 << 20;
/// Constants up to this size are merged where their bytes are equal.
constexpr int64_t kScalarBytes = 16;

int64_t bytes_of(const Values& values) {
  int64_t bytes = 0;
  for (const Value value : values) bytes += value ? value.byte_size() : 0;
  return bytes;
}

template <typename T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

bool is_made_by(Value value, std::string_view op) { return value.producer() != nullptr && value.producer()->is(op); }

/// `x` under other sizes, straight from the first of a chain of reshapes.
Value reshape_once(Value x, const Shape& shape) {
  return ops::reshaped(is_made_by(x, "reshape") ? x.producer()->input() : x, shape);
}

class Simplifier final : public Rewriter {
 public:
  Simplifier(const Graph& source, Graph& target, Folding folding, Device& host, WeightCache& cache)
      : Rewriter(source, target), live_(source), folding_(folding), host_(host), cache_(cache) {}

 private:
  void rewrite(const Node& node) override {
    if (!live_.contains(&node)) return;
    const Values inputs = mapped(node.inputs());
    if (node.op().control) {
      map(node.outputs(), copy(node, inputs));
      return;
    }
    Values& outputs = computed_[recipe_of(node, inputs)];
    if (outputs.empty()) outputs = compute(node, inputs);
    map(node.outputs(), outputs);
  }

  Value rewrite_constant(Value source) override { return constant(source.constant(), source.name()); }

  Value constant(const Tensor& tensor, const std::string& name) {
    if (tensor.byte_size() > kScalarBytes || tensor.count() == 0) return target().constant(tensor, name);
    Value& known = scalars_[to_string(tensor).append(tensor.data<char>(), tensor.byte_size())];
    if (!known) known = target().constant(tensor, name);
    return known;
  }

  Values compute(const Node& node, const Values& inputs) {
    if (should_fold(node, inputs)) return fold(node, inputs);
    const Value shortcut = inputs.empty() ? Value() : shortcut_for(node, inputs);
    return shortcut ? Values{shortcut} : copy(node, inputs);
  }

  bool should_fold(const Node& node, const Values& inputs) const {
    if (!std::all_of(inputs.begin(), inputs.end(), [](Value input) { return !input || input.constant(); }))
      return false;
    if (node.op().view || inputs.empty()) return true;
    // Only the codes that no pass has given to a product are widened.
    if (node.is("dequantize") && node.output().rank() > 1) return folding_ == Folding::All;
    return bytes_of(node.outputs()) <=
           (folding_ == Folding::Small ? kSmallBytes : 2 * bytes_of(inputs) + kMostGrowthBytes);
  }

  Values fold(const Node& node, const Values& inputs) {
    std::vector<Tensor> operands;
    for (const Value input : inputs) operands.push_back(input ? input.constant() : Tensor());
    if (node.op().view) return {constant(viewed_as(operands[0], node.output()), inputs[0].name())};

    // Through the cache, every plan gets the very same tensors, and so shares what is packed from them.
    const auto results = cache_.get<std::vector<Tensor>>(operands, recipe_of(node), [&] {
      std::vector<Tensor> outputs;
      host_.enter([&] { outputs = run_node(node, operands, host_); });
      return outputs;
    });
    Values outputs;
    for (const Tensor& result : *results)
      outputs.push_back(constant({result.dtype(), result.dims(), result.data(), results}, {}));
    return outputs;
  }

  /// A cheaper way to the result of a movement op; no value where there is none.
  static Value shortcut_for(const Node& node, const Values& inputs) {
    if (node.is("custom_backward")) return inputs[0];
    if (node.op().family != "movement") return {};
    const Value x = inputs[0];
    const Value y = node.output();
    if (node.is("detach") || node.is("redirect") || (node.is("cast") && x.dtype() == y.dtype())) return x;
    if (node.is("permute")) return shortcut_for_permute(x, ops::PermuteAttributes::of(node).order, y.shape());
    if (node.is("concat")) return shortcut_for_concat(inputs, ops::ConcatAttributes::of(node).axis);
    const bool keeps_count = element_count(x.dims()) == element_count(y.dims());
    const bool keeps_order = node.is("reshape") || node.is("broadcast") || node.is("unbroadcast") ||
                             (node.is("slice") && runs_forward(ops::SliceAttributes::of(node).steps));
    return keeps_count && keeps_order ? reshape_once(x, y.shape()) : Value();
  }

  static bool runs_forward(const Shape& steps) {
    return std::all_of(steps.begin(), steps.end(), [](const Expr& step) { return step.integer() > 0; });
  }

  static Value shortcut_for_permute(Value x, std::vector<int64_t> order, const Shape& shape) {
    if (is_made_by(x, "permute")) {
      const std::vector<int64_t> first = ops::PermuteAttributes::of(*x.producer()).order;
      for (int64_t& axis : order) axis = first[axis];
      x = x.producer()->input();
    }
    std::vector<int64_t> long_axes = order;
    std::erase_if(long_axes, [&](int64_t axis) { return x.size(axis).is(1); });
    return std::is_sorted(long_axes.begin(), long_axes.end()) ? reshape_once(x, shape) : ops::permuted(x, order);
  }

  static Value shortcut_for_concat(Values parts, int64_t axis) {
    std::erase_if(parts, [&](Value part) { return part.size(axis).is(0); });
    return parts.empty() ? Value() : ops::concatenated(parts, axis);
  }

  LiveNodes live_;
  Folding folding_;
  Device& host_;
  WeightCache& cache_;
  std::unordered_map<std::string, Values> computed_;
  std::unordered_map<std::string, Value> scalars_;
};

}  // namespace

std::string recipe_of(const Node& node) {
  std::string recipe = node.op().name;
  for (const Attribute& attribute : node.attributes()) {
    append_bytes(recipe, attribute.items.size());
    for (const Expr& item : attribute.items) {
      append_bytes(recipe, item.type());
      append_bytes(recipe, item.hash());
    }
    append_bytes(recipe, attribute.text.size());
    recipe += attribute.text;
  }
  return recipe;
}

std::string recipe_of(const Node& node, const Values& operands) {
  std::string recipe = recipe_of(node);
  for (const Value operand : operands) append_bytes(recipe, operand ? operand.id() : -1);
  return recipe;
}

std::unique_ptr<Graph> simplified(const Graph& graph, Folding folding, Device& host, WeightCache& cache) {
  auto target = std::make_unique<Graph>();
  Simplifier(graph, *target, folding, host, cache).run();
  drop_dead_nodes(*target);
  return target;
}

}  // namespace lockstep
