#include "app/precision/layers.h"

#include <algorithm>
#include <map>
#include <optional>

#include "core/files/checksum.h"
#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "runtime/execution/interpreter.h"
#include "runtime/planning/liveness.h"
#include "runtime/transforms/transforms.h"

namespace lockstep::precision {
namespace {

using Kind = Use::Kind;

bool is_made_by(Value value, std::string_view op) { return value.producer() != nullptr && value.producer()->is(op); }

std::vector<const Node*> all_ancestors_of(Value value) {
  return ancestors_of({value}, [](const Node& /*node*/) { return true; });
}

/// Of the constant that `value` is, or that it is computed from.
std::string name_of(Value value) {
  for (const Node* node : all_ancestors_of(value)) {
    for (const Value input : node->inputs()) {
      if (input && !input.name().empty()) return input.name();
    }
  }
  return value.name();
}

/// No tensor for a value that depends on the inputs, or that is quantized already.
Tensor weight_in(Value value) {
  Tensor weight = evaluate_constant(value);
  const auto is_quantized = [](const Node* node) { return node->op().family == "quantization"; };
  return weight && std::ranges::none_of(all_ancestors_of(value), is_quantized) ? weight : Tensor();
}

/// The matrix on the right of a product, as [outputs, inputs].
Tensor linear_weight(const Node& product) {
  Value value = product.input(1);
  bool is_by_output = ops::MatmulAttributes::of(product).transpose_b;
  if (is_made_by(value, "permute") && ops::PermuteAttributes::of(*value.producer()).order == Dims{1, 0}) {
    value = value.producer()->input();
    is_by_output = !is_by_output;
  }
  const Tensor weight = weight_in(value);
  if (!weight || is_by_output) return weight;
  return dense_copy(weight.dtype(), {weight.dim(1), weight.dim(0)}, {1, weight.dim(1)}, weight.data());
}

std::optional<Layer> layer_at(const Node& node) {
  const auto with = [&](Kind kind, size_t operand, const Tensor& weight) -> std::optional<Layer> {
    if (!weight || weight.count() == 0 || evaluate_constant(node.input(1 - operand))) return std::nullopt;
    Layer layer{{{&node, kind, operand}}, weight, name_of(node.input(operand))};
    // An outer product with a vector is how positions become angles, which need all their bits.
    return kind != Kind::Conv && layer.matrix().dim(1) < 2 ? std::nullopt : std::optional(std::move(layer));
  };
  if (node.outputs().size() != 1 || !is_floating(node.output().dtype())) return std::nullopt;
  if (node.is("attention")) return Layer{.uses = {{&node}}};
  if (node.is("conv")) return with(Kind::Conv, 1, weight_in(node.input(1)));
  if (node.is("conv_transpose")) return with(Kind::Other, 1, weight_in(node.input(1)));
  if (node.is("take") && node.input().rank() == 2 && normalize_axis(ops::TakeAttributes::of(node).axis, 2) == 0)
    return with(Kind::Table, 0, weight_in(node.input()));
  if (!node.is("matmul") || node.input(1).size(ops::MatmulAttributes::of(node).transpose_b ? -1 : -2).is(1))
    return std::nullopt;
  const std::optional<Layer> on_the_right = node.input(1).rank() == 2 ? with(Kind::Linear, 1, linear_weight(node))
                                                                      : with(Kind::Other, 1, weight_in(node.input(1)));
  return on_the_right ? on_the_right : with(Kind::Other, 0, weight_in(node.input()));
}

class NormFolder final : public Rewriter {
 public:
  NormFolder(const Graph& source, Graph& target) : Rewriter(source, target), uses_(source) {}

 private:
  bool can_fold(const Node& norm) const {
    const Value x = norm.input();
    if (!is_made_by(x, "conv") || x.dtype() != DType::F32 || uses_.only_reader(x) == nullptr) return false;
    const auto has_weights = [](const Node& node) {
      return std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                         [](Value operand) { return !operand || weight_in(operand); });
    };
    const int64_t channels = ops::ConvAttributes::of(*x.producer()).channels_last ? x.rank() - 1 : 1;
    return normalize_axis(ops::BatchNormAttributes::of(norm).axis, x.rank()) == channels && has_weights(norm) &&
           has_weights(*x.producer());
  }

  void rewrite(const Node& node) override {
    if (!node.is("batch_norm") || !can_fold(node)) return Rewriter::rewrite(node);
    const Node& conv = *node.input().producer();
    const auto operand = [&](const Node& owner, size_t index, int64_t otherwise) {
      return owner.input(index) ? mapped(owner.input(index)) : ops::scalar(target(), otherwise, DType::F32);
    };
    const Value factor =
        operand(node, 3, 1) / ops::sqrt(mapped(node.input(2)) + ops::BatchNormAttributes::of(node).epsilon);
    Shape by_output(conv.input(1).rank(), 1);
    by_output.front() = factor.size(0);
    const Value weight = mapped(conv.input(1)) * ops::reshaped(factor, by_output);
    const Value bias = ((operand(conv, 2, 0) - mapped(node.input(1))) * factor) + operand(node, 4, 0);

    const std::string name = name_of(conv.input(1));
    const Graph::OriginScope origin(target(), conv.origin());
    const Values inputs = {mapped(conv.input()), target().constant(evaluate_constant(weight), name),
                           target().constant(evaluate_constant(bias), name.empty() ? name : name + ".bias")};
    map(node.outputs(), copy(conv, inputs));
  }

  Uses uses_;
};

}  // namespace

bool Layer::is_all(Kind kind) const { return std::ranges::count(uses, kind, &Use::kind) == std::ssize(uses); }

Tensor Layer::matrix() const {
  const int64_t rows = node().is("matmul") ? weight.count() / weight.dim(-1) : weight.dim(0);
  return weight.reshaped({rows, weight.count() / rows});
}

bool Layer::takes(LayerPrecision form) const {
  const bool has_weight = weight && dtype() != DType::F64;
  switch (form) {
    case LayerPrecision::Wide: return true;
    case LayerPrecision::F16:
    case LayerPrecision::BF16: return dtype() == DType::F32;
    case LayerPrecision::Int8: return dtype() == DType::F32 && (is_all(Kind::Linear) || is_all(Kind::Conv));
    case LayerPrecision::Int8Weights: return has_weight;
    case LayerPrecision::Int4Weights: break;
  }
  return has_weight && matrix().dim(1) % 2 == 0;
}

Model with_norms_folded(const Model& model) {
  auto target = std::make_shared<Graph>();
  NormFolder folder(*model.graph, *target);
  return pruned(rewritten(model, folder, target));
}

std::vector<Layer> find_layers(const Model& model) {
  std::vector<Layer> layers;
  // By content, since an unrolled loop computes its weight anew in each step, and ONNX files hold a tied one twice.
  std::map<std::string, size_t> by_checksum;
  for_each_node(model.graph->main(), [&](const Node& node) {
    std::optional<Layer> layer = layer_at(node);
    if (!layer) return;
    if (const Tensor& weight = layer->weight) {
      const std::string key =
          to_string(weight) + checksum_of({weight.data<char>(), static_cast<size_t>(weight.byte_size())});
      const auto [known, is_new] = by_checksum.try_emplace(key, layers.size());
      if (!is_new) return layers[known->second].uses.push_back(layer->uses.front());
    }
    layers.push_back(std::move(*layer));
  });
  return layers;
}

bool is_residual_sum(const Node& node) {
  return node.is("add") && node.output().dtype() == DType::F32 &&
         (is_made_by(node.input(0), "conv") || is_made_by(node.input(1), "conv")) &&
         identical(node.input(0).shape(), node.input(1).shape()) && !node.input(0).constant() &&
         !node.input(1).constant();
}

}  // namespace lockstep::precision
