#include <array>
#include <cmath>

#include "core/graph/rewriter.h"
#include "ops/attention/ops.h"
#include "ops/build.h"
#include "ops/fused/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "runtime/passes/all.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/strided_view.h"

namespace lockstep::passes {
namespace {

using ZeroRows = ops::FusedAttentionAttributes::ZeroRows;

/// Attention, however it was spelled, on operands of [batch, heads, length, head size] in the target graph.
struct Found {
  std::array<Value, 3> operands;
  Value mask;
  double scale = 1;
  bool causal = false;
  ZeroRows zero_rows = ZeroRows::Masked;
};

/// `value` as a view of what was last computed on the way to it. Where `scale` is given, the view also looks
/// through products with a number, which go there instead.
StridedView trace(Value value, double* scale) {
  const WithNumber multiple = as_multiple(value);
  if (scale != nullptr && multiple.value != value && std::isnormal(static_cast<float>(multiple.number))) {
    *scale *= multiple.number;
    return trace(multiple.value, scale);
  }
  const Node* node = value.producer();
  if (node == nullptr || !(node->is("reshape") || node->is("permute") || node->is("slice")))
    return StridedView::of(value);
  double inner_scale = 1;
  std::optional<StridedView> view = trace(node->input(), scale != nullptr ? &inner_scale : nullptr);
  if (node->is("reshape")) {
    view->dims = value.dims();
  } else if (node->is("permute")) {
    view = view->permuted(ops::PermuteAttributes::of(*node).order);
  } else {
    const auto slice = ops::SliceAttributes::of(*node);
    view = view->sliced(to_dims(slice.starts), to_dims(slice.steps), value.dims());
  }
  if (view && scale != nullptr) *scale *= inner_scale;
  return view ? *view : StridedView::of(value);
}

/// Heads side by side in the columns of [batch, length, columns], from `offset` on.
struct Projection {
  Value value;
  int64_t offset = 0;
};

std::optional<Projection> as_projection(const StridedView& view) {
  const std::optional<Dims> steps = view.steps();
  const int64_t batch = view.dims[0];
  const int64_t length = view.dims[2];
  const int64_t size = view.dims[3];
  const int64_t columns = count_of(view.base) / (batch * length);
  if (!steps || batch * length * columns != count_of(view.base) || view.offset + view.dims[1] * size > columns)
    return std::nullopt;
  const Dims expected = {length * columns, size, columns, 1};
  for (size_t axis = 0; axis < expected.size(); ++axis) {
    if (view.dims[axis] > 1 && (*steps)[axis] != expected[axis]) return std::nullopt;
  }
  return Projection{ops::reshaped(view.base, {batch, length, columns}), view.offset};
}

Value with_rank_four(Value value) {
  Shape shape = value.shape();
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return ops::reshaped(value, shape);
}

class AttentionRewriter final : public Rewriter {
 public:
  AttentionRewriter(const Graph& source, Graph& target, const Device& device)
      : Rewriter(source, target), uses_(source), device_(device) {}

 private:
  void rewrite(const Node& node) override {
    const bool applies = (node.is("attention") || node.is("matmul")) && !has_empty_tensor(node) &&
                         node.output().dtype() != DType::F64 &&
                         device_.dtypes(ops::fused_attention_op()).contains(node.output().dtype());
    const std::optional<Found> found = !applies ? std::nullopt : node.is("matmul") ? find_spelled(node) : read_op(node);
    const Value fused = found ? fuse(*found, /*may_copy=*/node.is("matmul")) : Value();
    if (fused) {
      map(node.output(), ops::reshaped(fused, node.output().shape()));
    } else {
      Rewriter::rewrite(node);
    }
  }

  Found read_op(const Node& node) {
    const auto attributes = ops::AttentionAttributes::of(node);
    return {.operands = {mapped(node.input(0)), mapped(node.input(1)), mapped(node.input(2))},
            .mask = mapped(node.input(3)),
            .scale = attributes.scale ? attributes.scale->real() : 1 / std::sqrt(node.input().size(3).real()),
            .causal = attributes.causal};
  }

  /// The node that makes `value`, where it is that op and nothing else needs the value.
  const Node* private_node(Value value, std::string_view op) const {
    return uses_.only_reader(value) != nullptr ? made_by(value, op) : nullptr;
  }

  /// The softmax behind `weights`. Exporters follow it with `where(is_nan(p), 0, p)` for queries that see no key.
  const Node* find_softmax(Value weights, Found& found) const {
    found.zero_rows = ZeroRows::None;
    const Node* choice = private_node(weights, "where");
    if (choice == nullptr) return private_node(weights, "softmax");
    const Value probabilities = choice->input(2);
    const Node* test = private_node(choice->input(0), "is_nan");
    found.zero_rows = ZeroRows::Undefined;
    const bool matches = test != nullptr && test->input() == probabilities && is_number(choice->input(1), 0) &&
                         !uses_.is_result(probabilities) && uses_.readers(probabilities).size() == 2;
    return matches ? made_by(probabilities, "softmax") : nullptr;
  }

  /// The product that `scores` is a multiple of.
  const Node* find_product(Value scores, Found& found) const {
    const WithNumber multiple = as_multiple(scores);
    found.scale = multiple.number;
    const bool fits = uses_.only_reader(scores) != nullptr && std::isnormal(static_cast<float>(multiple.number));
    return fits ? private_node(multiple.value, "matmul") : nullptr;
  }

  /// `softmax(query @ key * scale + mask) @ value`, ending in `last`.
  std::optional<Found> find_spelled(const Node& last) {
    Found found;
    const auto second = ops::MatmulAttributes::of(last);
    const Node* softmax = find_softmax(last.input(0), found);
    const int64_t rank = last.output().rank();
    if (softmax == nullptr || second.transpose_a || rank > 4 || softmax->output().rank() != rank ||
        normalize_axis(ops::SoftmaxAttributes::of(*softmax).axis, rank) != rank - 1) {
      return std::nullopt;
    }
    const Node* product = find_product(softmax->input(), found);
    const Node* sum = private_node(softmax->input(), "add");
    for (size_t i = 0; sum != nullptr && product == nullptr && i < 2; ++i) {
      product = find_product(sum->input(i), found);
      found.mask = with_rank_four(mapped(sum->input(1 - i)));
    }
    if (product == nullptr || has_empty_tensor(*product) ||
        !identical(product->output().shape(), last.input(0).shape()))
      return std::nullopt;
    const auto first = ops::MatmulAttributes::of(*product);
    const auto heads = [&](Value value, bool transposed) {
      return with_rank_four(transposed ? ops::transposed(mapped(value)) : mapped(value));
    };
    found.operands = {heads(product->input(0), first.transpose_a), heads(product->input(1), !first.transpose_b),
                      heads(last.input(1), second.transpose_b)};
    return found;
  }

  /// Gives [batch, heads, queries, head size]. No value where the operands differ in their heads, or would have to be
  /// copied and may not.
  static Value fuse(const Found& found, bool may_copy) {
    const Dims query = found.operands[0].dims();
    ops::FusedAttentionAttributes attributes = {.heads = query[1],
                                                .head_size = query[3],
                                                .scale = found.scale,
                                                .causal = found.causal,
                                                .zero_rows = found.zero_rows};
    Values projections;
    for (size_t i = 0; i < 3; ++i) {
      const Value heads = found.operands[i];
      if (heads.dims() != Dims{query[0], query[1], heads.dims()[2], query[3]}) return {};
      double scale = 1;
      std::optional<Projection> projection = as_projection(trace(heads, i < 2 ? &scale : nullptr));
      if (!projection && !may_copy) return {};
      if (projection) attributes.scale *= scale;
      projections.push_back(projection ? projection->value : ops::flattened(ops::transposed(heads, 1, 2), 2, 3));
      attributes.offsets[i] = projection ? projection->offset : 0;
    }
    const Value mask =
        made_by(found.mask, "broadcast") != nullptr ? with_rank_four(found.mask.producer()->input()) : found.mask;
    const Value y = ops::fused_attention(projections[0], projections[1], projections[2], mask, attributes);
    return ops::transposed(ops::reshaped(y, {query[0], query[2], query[1], query[3]}), 1, 2);
  }

  Uses uses_;
  const Device& device_;
};

}  // namespace

void fuse_attention(const Graph& source, Graph& target, const Device& device) {
  AttentionRewriter(source, target, device).run();
}

}  // namespace lockstep::passes
