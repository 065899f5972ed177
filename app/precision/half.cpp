#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "app/precision/rewrite.h"
#include "ops/build.h"
#include "parity/verdict/statistics.h"
#include "runtime/execution/interpreter.h"
#include "runtime/transforms/transforms.h"

namespace lockstep::precision {
namespace {

/// Their results are of the size of their operands, and their kernels round once.
bool may_follow(const Node& node) {
  static const std::set<std::string_view> kOps = {
      "reshape",   "permute",  "broadcast", "slice",        "splice",     "concat",   "pad",        "detach",
      "take",      "gather",   "where",     "add",          "sub",        "mul",      "neg",        "relu",
      "clamp",     "hardtanh", "gelu",      "gelu_tanh",    "silu",       "sigmoid",  "tanh",       "hardsigmoid",
      "hardswish", "max_pool", "mean",      "average_pool", "layer_norm", "rms_norm", "group_norm", "batch_norm"};
  const bool is_square = node.is("mul") && node.input(0) == node.input(1);
  return kOps.contains(node.op().name) && !is_square;
}

/// The narrow copies of a model's weights and other constants.
class Halves {
 public:
  Halves(const std::vector<Layer>& layers, DType dtype) : layers_(layers), dtype_(dtype), weights_(layers.size()) {}

  DType dtype() const { return dtype_; }
  const std::vector<Layer>& layers() const { return layers_; }

  const Tensor& weight_of(size_t layer) {
    if (!weights_[layer]) weights_[layer] = layers_[layer].weight.to(dtype_);
    return weights_[layer];
  }

  /// No tensor where the value depends on the inputs, or where the dtype has no room for it.
  const Tensor& of(Value value) {
    const auto [entry, is_new] = constants_.try_emplace(value.id());
    if (const Tensor known = is_new ? evaluate_constant(value) : Tensor()) {
      const double peak = largest_magnitude(known);
      const FloatLimits limits = float_limits(dtype_);
      if (peak == 0 || (peak >= limits.smallest_normal && peak <= limits.largest)) entry->second = known.to(dtype_);
    }
    return entry->second;
  }

 private:
  const std::vector<Layer>& layers_;
  DType dtype_;
  std::vector<Tensor> weights_;
  std::map<int, Tensor> constants_;
};

/// Every value is mapped to one in its own dtype. For a narrow result that is a cast, which the narrow ops behind it
/// look through. Those that nothing reads are pruned.
class HalfRewriter final : public LayerRewriter {
 public:
  HalfRewriter(const Graph& source, Graph& target, const Plan& plan, Halves& halves)
      : LayerRewriter(source, target, halves.layers(), plan), halves_(halves) {}

  /// What a value of the target was cast from, or else itself.
  Value uncast(Value value) const { return widened_.contains(value.id()) ? value.producer()->input() : value; }

 private:
  static bool is_wide_float(Value value) { return value && value.dtype() == DType::F32; }
  bool is_narrow(Value source) {
    return is_wide_float(source) && !source.constant() && uncast(mapped(source)) != mapped(source);
  }

  bool follows(const Node& node) {
    const auto fits = [&](Value input) { return !is_wide_float(input) || is_narrow(input) || halves_.of(input); };
    return may_follow(node) && std::ranges::any_of(node.inputs(), [&](Value input) { return is_narrow(input); }) &&
           std::ranges::all_of(node.inputs(), fits);
  }

  Value narrowed(Value source) {
    if (!is_wide_float(source)) return mapped(source);
    if (source.constant() && halves_.of(source)) return shared_constant(halves_.of(source), source.name());
    return ops::to_dtype(uncast(mapped(source)), halves_.dtype());
  }

  void rewrite(const Node& node) override {
    const Site* site = site_of(&node);
    if (site == nullptr && !follows(node)) return Rewriter::rewrite(node);
    const bool has_weight = site != nullptr && halves_.layers()[site->layer].weight;
    Values inputs;
    for (const Value input : node.inputs())
      inputs.push_back(has_weight && inputs.size() == site->use.operand ? Value() : narrowed(input));
    const Values outputs =
        has_weight
            ? Values{with_weight(site->use, inputs,
                                 shared_constant(halves_.weight_of(site->layer), halves_.layers()[site->layer].name))}
            : copy(node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value wide = ops::to_dtype(outputs[i], node.output(i).dtype());
      if (wide != outputs[i]) widened_.insert(wide.id());
      map(node.output(i), wide);
    }
  }

  Halves& halves_;
  std::unordered_set<int> widened_;
};

}  // namespace

Builder half_builder(const Model& model, const std::vector<Layer>& layers, DType dtype) {
  return [&model, halves = std::make_shared<Halves>(layers, dtype)](const Plan& plan) {
    auto target = std::make_shared<Graph>();
    HalfRewriter rewriter(*model.graph, *target, plan, *halves);
    Model narrow = rewritten(model, rewriter, target);
    for (Probe& probe : narrow.probes) probe.value = rewriter.uncast(probe.value);
    return pruned(narrow);
  };
}

}  // namespace lockstep::precision
