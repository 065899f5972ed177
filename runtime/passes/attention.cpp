#include <algorithm>
#include <array>
#include <cmath>

#include "ops/attention/ops.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/fused/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/rewrites.h"
#include "runtime/passes/strided_view.h"

namespace lockstep::passes {
namespace {

constexpr Op attention{ops::attention_op}, is_nan{ops::is_nan_op}, matmul{ops::matmul_op}, softmax{ops::softmax_op},
    where{ops::where_op};

using ZeroRows = ops::FusedAttentionAttributes::ZeroRows;

/// Attention, however it was spelled, on operands of [batch, heads, length, head size].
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

/// The mask without its repetitions. No value for a constant that changes no score, as captures of `transformers` have.
Value essential_mask(Value mask) {
  if (const Node* broadcast = made_by(mask, "broadcast")) mask = broadcast->input();
  if (!mask) return {};
  const auto is_neutral = [&](double term) { return term == (mask.dtype() == DType::Bool ? 1 : 0); };
  return mask.constant() && std::ranges::all_of(mask.constant().reals(), is_neutral) ? Value() : with_rank(mask, 4);
}

/// Gives [batch, heads, queries, head size]. No value where the operands' heads do not pair up, or would have to be
/// copied and may not.
Value fuse(const Found& found, bool may_copy) {
  const Dims query = found.operands[0].dims();
  const int64_t groups = found.operands[1].dims()[1];
  if (query[1] % groups != 0) return {};
  ops::FusedAttentionAttributes attributes = {.heads = query[1],
                                              .head_size = query[3],
                                              .heads_per_group = query[1] / groups,
                                              .scale = found.scale,
                                              .causal = found.causal,
                                              .zero_rows = found.zero_rows};
  Values projections;
  for (size_t i = 0; i < 3; ++i) {
    const Value heads = found.operands[i];
    if (heads.dims() != Dims{query[0], i == 0 ? query[1] : groups, heads.dims()[2], query[3]}) return {};
    double scale = 1;
    std::optional<Projection> projection = as_projection(trace(heads, i < 2 ? &scale : nullptr));
    if (!projection && !may_copy) return {};
    if (projection) attributes.scale *= scale;
    projections.push_back(projection ? projection->value : ops::flattened(ops::transposed(heads, 1, 2), 2, 3));
    attributes.offsets[i] = projection ? projection->offset : 0;
  }
  const Value y =
      ops::fused_attention(projections[0], projections[1], projections[2], essential_mask(found.mask), attributes);
  return ops::transposed(ops::reshaped(y, {query[0], query[2], query[1], query[3]}), 1, 2);
}

Value from_op(const Node& node) {
  const auto attributes = ops::AttentionAttributes::of(node);
  return fuse({.operands = {node.input(0), node.input(1), node.input(2)},
               .mask = node.input(3),
               .scale = attributes.scale ? attributes.scale->real() : 1 / std::sqrt(node.input().size(3).real()),
               .causal = attributes.causal},
              /*may_copy=*/false);
}

/// `found` has all but the operands, which are those of the `first` and the `second` product.
Value from_products(const Node& first, const Node& second, Found found) {
  const auto scores = ops::MatmulAttributes::of(first);
  const auto blend = ops::MatmulAttributes::of(second);
  const int64_t rank = second.output().rank();
  if (blend.transpose_a || rank > 4 || first.output().rank() != rank || has_empty_tensor(first) ||
      !identical(first.output().shape(), second.input().shape()) || !std::isnormal(static_cast<float>(found.scale))) {
    return {};
  }
  const auto heads = [](Value value, bool transposed) {
    return with_rank(transposed ? ops::transposed(value) : value, 4);
  };
  found.operands = {heads(first.input(0), scores.transpose_a), heads(first.input(1), !scores.transpose_b),
                    heads(second.input(1), blend.transpose_b)};
  if (found.mask) found.mask = with_rank(found.mask, 4);
  const Value fused = fuse(found, /*may_copy=*/true);
  return fused ? ops::reshaped(fused, second.output().shape()) : Value();
}

Rewrites attention_rewrites(const Device& /*device*/) {
  const Pattern mask = any();
  const Pattern product = unshared(matmul());
  const Pattern scores = either({unshared(product * any_number()), unshared(product / any_number()), product});
  const Pattern weights = unshared(softmax(either({scores, unshared(scores + mask)})).such_that(is_softmax_of_rows));
  // Exporters add this for queries that see no key.
  const Pattern zeroed = unshared(where(unshared(is_nan(weights)), 0, weights));
  return {
      {attention().such_that(is_narrow_float), [](const Match& m) { return from_op(m.root_node()); }},
      {matmul(either({weights, zeroed})).such_that(is_narrow_float),
       [=](const Match& m) {
         return from_products(m.node(product), m.root_node(),
                              {.mask = m[mask],
                               .scale = as_multiple(m[scores]).number,
                               .zero_rows = m[zeroed] ? ZeroRows::Undefined : ZeroRows::None});
       }},
  };
}

const Registration kAttention(rewriting_pass(
    "attention", "Finds attention that is spelled out, and reads heads where the projections leave them.",
    attention_rewrites));

}  // namespace
}  // namespace lockstep::passes
