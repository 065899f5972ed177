// Attention of a few queries over a cache reads the cache where it lies: with each group's heads not repeated, and only
// as far as it is filled.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/attention/compose.h"
#include "ops/build.h"
#include "ops/decoding/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/rewrites.h"
#include "runtime/passes/strided_view.h"
#include "runtime/planning/spare_room.h"
#include "runtime/planning/variation.h"

namespace lockstep::passes {
namespace {

constexpr Op attention{ops::attention_op}, cast{ops::cast_op}, is_nan{ops::is_nan_op}, matmul{ops::matmul_op},
    softmax{ops::softmax_op}, where{ops::where_op};

using ZeroRows = ops::CachedAttentionAttributes::ZeroRows;

constexpr double kHidden = -std::numeric_limits<double>::infinity();
/// Over keys that are not written here, as in cross-attention, packing them pays off beyond this many queries.
constexpr int64_t kMostQueriesOfFixedKeys = 4;

/// Attention on operands of [batch, heads or groups, length, size]. `length` says how many keys count.
struct Reading {
  Value query;
  Value key;
  Value value;
  Value mask;
  Value length;
  ops::CachedAttentionAttributes attributes;
};

/// A tensor as a multiple of a view that may repeat elements.
struct Source {
  StridedView view;
  double factor = 1;
};

Source source_of(Value value, bool may_scale) {
  const WithNumber multiple = as_multiple(value);
  const Node* node = value.producer();
  const bool scales = may_scale && multiple.value != value && std::isnormal(static_cast<float>(multiple.number));
  if (!scales && (node == nullptr || !(node->is("reshape") || node->is("permute") || node->is("broadcast"))))
    return {StridedView::of(value)};
  const Source inner = source_of(scales ? multiple.value : node->input(), may_scale);
  std::optional<StridedView> view = inner.view;
  if (node->is("permute")) view = view->permuted(ops::PermuteAttributes::of(*node).order);
  if (node->is("broadcast")) view = view->broadcast(value.dims());
  if (!view) return {StridedView::of(value)};
  view->dims = value.dims();
  return {*view, inner.factor * (scales ? multiple.number : 1)};
}

/// The tensor whose groups `view` repeats for their heads, where it has this layout; else no value.
Value groups_behind(StridedView view, bool by_position) {
  const Dims dims = view.dims;
  const int64_t keys = dims[2];
  const int64_t size = dims[3];
  const int64_t groups = count_of(view.base) / (dims[0] * keys * size);
  if (groups == 0 || dims[1] % groups != 0) return {};
  view.dims = {dims[0], groups, dims[1] / groups, keys, size};
  Dims expected = {groups * keys * size, by_position ? size : keys * size, 0, by_position ? groups * size : size, 1};
  for (size_t axis = 0; axis < expected.size(); ++axis) expected[axis] *= view.dims[axis] > 1 ? 1 : 0;
  if (view.steps() != expected) return {};
  return ops::reshaped(view.base,
                       by_position ? Shape{dims[0], keys, groups, size} : Shape{dims[0], groups, keys, size});
}

Value over_cache(Reading reading) {
  const Source key = source_of(reading.key, /*may_scale=*/true);
  const Source value = source_of(reading.value, /*may_scale=*/false);
  const Value storage = moved_from(key.view.base);
  const bool is_written = reading.length || made_by(storage, "overwrite") != nullptr;
  const Dims query = reading.query.dims();
  const Dims keys = reading.key.dims();
  if (query[2] > (is_written                      ? kMostNewTokens
                  : storage.producer() == nullptr ? kMostQueriesOfFixedKeys
                                                  : 0) ||
      keys[0] != query[0] || query[1] % keys[1] != 0 ||
      !std::equal(keys.begin(), keys.end() - 1, reading.value.dims().begin())) {
    return {};
  }
  // Only of a cache is the end known to be unused.
  if (!is_written) reading.length = ops::scalar(storage.graph(), keys[2], DType::I64);
  for (const bool by_position : {false, true}) {
    const Value own_keys = groups_behind(key.view, by_position);
    const Value own_values = groups_behind(value.view, by_position);
    if (!own_keys || !own_values ||
        !identical(own_keys.size(by_position ? 2 : 1), own_values.size(by_position ? 2 : 1)))
      continue;
    reading.key = own_keys;
    reading.value = own_values;
    reading.attributes.scale *= key.factor;
    reading.attributes.by_position = by_position;
    break;
  }
  if (const Node* repeated = made_by(reading.mask, "broadcast")) reading.mask = repeated->input();
  return ops::cached_attention(reading.query, reading.key, reading.value,
                               reading.mask ? with_rank(reading.mask, 4) : Value(), reading.length, reading.attributes);
}

Value from_op(const Node& node) {
  const auto attributes = ops::AttentionAttributes::of(node);
  const FilledRoom key = as_filled_room(node.input(1), 2, 0);
  const FilledRoom value = as_filled_room(node.input(2), 2, 0);
  const FilledRoom mask =
      as_filled_room(node.input(3), 3, node.input(3) && node.input(3).dtype() == DType::Bool ? 0 : kHidden);
  if (attributes.causal || key.length != value.length || key.length != mask.length) return {};
  const double scale = ops::attention_scale(node.input(), attributes).real();
  return over_cache({node.input(), key.x, value.x, mask.x, key.length, {.scale = scale}});
}

/// `reading` has all but the operands, which are those of the `first` and the `second` product.
Value from_products(const Node& first, const Node& second, Reading reading) {
  const auto scores = ops::MatmulAttributes::of(first);
  const auto blend = ops::MatmulAttributes::of(second);
  const FilledRoom value = as_filled_room(second.input(1), blend.transpose_b ? -1 : -2, 0);
  const Value y = second.output();
  if (blend.transpose_a || y.rank() > 4 || has_empty_tensor(first) || first.output().dtype() != y.dtype() ||
      value.length != reading.length || !identical(first.output().shape(), second.input().shape()) ||
      !std::isnormal(static_cast<float>(reading.attributes.scale))) {
    return {};
  }
  const auto heads = [](Value x, bool transposed) { return with_rank(transposed ? ops::transposed(x) : x, 4); };
  reading.query = heads(first.input(), scores.transpose_a);
  reading.key = heads(first.input(1), !scores.transpose_b);
  reading.value = heads(value.x, blend.transpose_b);
  const Value found = over_cache(reading);
  return found && count_of(found) == count_of(y) ? ops::reshaped(found, y.shape()) : Value();
}

/// `pattern` as it is, or with its spare room along the last axis filled with `fill`.
Pattern maybe_filled(const Pattern& pattern, double fill) {
  const auto is_filled = [fill](Value value) { return static_cast<bool>(as_filled_room(value, -1, fill).length); };
  return either({pattern, unshared(where(any(), pattern).such_that(is_filled))});
}

/// Models in half precision take the softmax in float32.
Pattern maybe_cast(const Pattern& pattern) {
  return either({pattern, unshared(cast(pattern).such_that(is_narrow_float))});
}

Rewrites caches(const Device& /*device*/) {
  const Pattern bias = any();
  const Pattern product = unshared(matmul());
  const Pattern scaled = either({unshared(product * any_number()), unshared(product / any_number()), product});
  const Pattern logits = maybe_filled(maybe_cast(either({scaled, unshared(scaled + bias)})), kHidden);
  const Pattern odds = unshared(softmax(logits).such_that(is_softmax_of_rows));
  const Pattern defined = unshared(where(unshared(is_nan(odds)), 0, odds));
  const Pattern weights = maybe_filled(maybe_cast(either({odds, defined})), 0);
  const auto spelled = [=](const Match& m) {
    const Value length = as_filled_room(m[logits], -1, kHidden).length;
    const bool narrows = m[odds].dtype() != DType::F32 && m[odds].dtype() != m.root().dtype();
    if (narrows || as_filled_room(m[weights], -1, 0).length != length) return Value();
    const ZeroRows zero_rows = m[defined] ? ZeroRows::Undefined : ZeroRows::None;
    return from_products(m.node(product), m.root_node(),
                         {.mask = m[bias],
                          .length = length,
                          .attributes = {.scale = as_multiple(m[scaled]).number, .zero_rows = zero_rows}});
  };
  return {
      {attention().such_that(is_narrow_float), [](const Match& m) { return from_op(m.root_node()); }},
      {matmul(weights).such_that(is_narrow_float), spelled},
  };
}

const Registration kCaches(rewriting_pass(
    "caches", "Lets attention of a few queries read grouped heads and the filled part of a cache where they lie.",
    caches));

}  // namespace
}  // namespace lockstep::passes
