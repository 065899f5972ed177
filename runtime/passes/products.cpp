// Two small passes on the products that `fuse_epilogues` has made.
#include <algorithm>

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/fused/activation.h"
#include "ops/fused/from_conv.h"
#include "runtime/passes/all.h"
#include "runtime/passes/matching.h"

namespace lockstep::passes {
namespace {

class ProjectionMerger final : public Rewriter {
 public:
  ProjectionMerger(const Graph& source, Graph& target) : Rewriter(source, target), uses_(source) {}

 private:
  /// The product with constant weights and nothing but a bias that serves `operand` alone; else null.
  const Node* projection_behind(Value operand) const {
    if (uses_.only_reader(operand) == nullptr) return nullptr;
    if (const Node* reshape = made_by(operand, "reshape")) return projection_behind(reshape->input());
    const Node* linear = made_by(operand, "fused_linear");
    const bool is_bare =
        linear != nullptr && linear->input(ops::kWeight).constant() && !linear->input(ops::kScale) &&
        !linear->input(ops::kResidual) &&
        ops::FusedLinearAttributes::of(*linear).activation == ops::FusedLinearAttributes::Activation::None;
    return is_bare ? linear : nullptr;
  }

  void rewrite(const Node& node) override {
    if (!node.is("fused_attention")) return Rewriter::rewrite(node);
    auto attributes = ops::FusedAttentionAttributes::of(node);
    Values weights;
    Values biases;
    Value x;
    int64_t columns = 0;
    for (size_t i = 0; i < 3; ++i) {
      const Node* linear = projection_behind(node.input(i));
      if (linear == nullptr || (x && linear->input() != x) ||
          !identical(linear->output().size(-1), node.input(i).size(-1)))
        return Rewriter::rewrite(node);
      x = linear->input();
      const Value weight = mapped(linear->input(ops::kWeight));
      weights.push_back(ops::FusedLinearAttributes::of(*linear).transposed ? weight : ops::transposed(weight));
      const Value bias = mapped(linear->input(ops::kBias));
      biases.push_back(bias ? bias : ops::filled(target(), {weights.back().size(0)}, 0, x.dtype()));
      attributes.offsets[i] += columns;
      columns += weights.back().size(0).integer();
    }
    const Value product = ops::fused_linear(mapped(x), ops::concatenated(weights, 0), Value(),
                                            ops::concatenated(biases, 0), Value(), {.transposed = true});
    const Value merged = ops::reshaped(product, {node.input().size(0), node.input().size(1), columns});
    map(node.output(), ops::fused_attention(merged, merged, merged, mapped(node.input(3)), attributes));
  }

  Uses uses_;
};

class WinogradMarker final : public Rewriter {
 public:
  WinogradMarker(const Graph& source, Graph& target, const Device& device)
      : Rewriter(source, target), device_(device) {}

 private:
  /// Whether the node is the gradient of a convolution that Winograd's algorithm suits, and so is one itself.
  bool is_dense_transpose(const Node& node) const {
    if (!node.is("conv_transpose") || has_empty_tensor(node) || node.output().dtype() != DType::F32) return false;
    const auto geometry = ops::ConvGeometry::of(node);
    const auto is_dense = [](const ops::WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
    return device_.is_host() && device_.prefers_channels_last(DType::F32) && geometry.taps() == 9 &&
           std::ranges::all_of(geometry.axes, is_dense);
  }

  void rewrite(const Node& node) override {
    if (is_dense_transpose(node))
      return map(node.output(), ops::transposed_as_convs(node, mapped(node.inputs()), true));
    if (!node.is("fused_conv")) return Rewriter::rewrite(node);
    auto attributes = ops::FusedConvAttributes::of(node);
    attributes.winograd = true;
    map(node.output(), target().add(node.op(), mapped(node.inputs()), attributes.encode()).output());
  }

  const Device& device_;
};

}  // namespace

void merge_projections(const Graph& source, Graph& target, const Device& /*device*/) {
  ProjectionMerger(source, target).run();
}

void allow_winograd(const Graph& source, Graph& target, const Device& device) {
  WinogradMarker(source, target, device).run();
}

}  // namespace lockstep::passes
