// What stands between a decoder's projections and its attention, rewritten so that attention can read the heads where
// the products leave them.
#include "ops/attention/ops.h"
#include "ops/build.h"
#include "ops/decoding/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/rewrites.h"

namespace lockstep::passes {
namespace {

constexpr Op attention{ops::attention_op}, broadcast{ops::broadcast_op}, concat{ops::concat_op}, neg{ops::neg_op},
    permute{ops::permute_op}, reshape{ops::reshape_op}, slice{ops::slice_op};

/// The first or the second half of the last axis of `x`.
Pattern half_of(const Pattern& x, int64_t which) {
  return unshared(slice(x).such_that([which](Value value) {
    const auto attributes = ops::SliceAttributes::of(*value.producer());
    Dims doubled = value.dims();
    Dims starts(doubled.size(), 0);
    if (doubled.empty()) return false;
    starts.back() = which * doubled.back();
    doubled.back() *= 2;
    return doubled == value.producer()->input().dims() && starts == to_dims(attributes.starts) &&
           to_dims(attributes.steps) == Dims(starts.size(), 1);
  }));
}

bool joins_two_rows(Value value) {
  const Node& node = *value.producer();
  return node.inputs().size() == 2 &&
         normalize_axis(ops::ConcatAttributes::of(node).axis, value.rank()) == value.rank() - 1;
}

bool swaps_heads_and_tokens(Value value) {
  return ops::PermuteAttributes::of(*value.producer()).order == Dims{0, 2, 1, 3};
}

/// Where `x` is a transposition of `projection`, that is rotated in its place.
Value as_rotary(Value x, Value projection, Value cos, Value sin, Value result) {
  if (!identical(result.shape(), x.shape()) || !identical(cos.shape(), sin.shape()) || cos.rank() == 0 ||
      !identical(cos.size(-1), x.size(-1))) {
    return {};
  }
  const auto swapped = [&](Value value) { return projection ? ops::transposed(value, 1, 2) : value; };
  return swapped(
      ops::rotary(projection ? projection : x, swapped(with_rank(cos, x.rank())), swapped(with_rank(sin, x.rank()))));
}

/// What `heads` repeats each group of, for neighbouring heads; else no value. It reshapes a broadcast.
Value groups_of(Value heads) {
  const Value repeated = heads.producer()->input();
  const Value groups = repeated.producer()->input();
  const Dims dims = heads.dims();
  if (groups.rank() != 5) return {};
  const int64_t count = groups.dims()[1];
  const bool fits = groups.dims() == Dims{dims[0], count, 1, dims[2], dims[3]} &&
                    repeated.dims() == Dims{dims[0], count, dims[1] / count, dims[2], dims[3]};
  return fits ? ops::reshaped(groups, {dims[0], count, dims[2], dims[3]}) : Value();
}

Value on_groups(const Node& node) {
  const Value key = groups_of(node.input(1));
  const Value value = groups_of(node.input(2));
  if (!key || !value || !identical(key.size(1), value.size(1))) return {};
  return ops::attention(node.input(), key, value, node.input(3), ops::AttentionAttributes::of(node));
}

Rewrites heads(const Device& /*device*/) {
  const Pattern projection = any();
  const Pattern x = either({unshared(permute(projection).such_that(swaps_heads_and_tokens)), any()});
  const Pattern cos = any();
  const Pattern sin = any();
  const Pattern turned = unshared(concat(unshared(neg(half_of(x, 1))), half_of(x, 0)).such_that(joins_two_rows));
  return {
      {unshared(x * cos) + unshared(turned * sin),
       [=](const Match& m) { return as_rotary(m[x], m[projection], m[cos], m[sin], m.root()); }},
      {attention(any(), reshape(broadcast()), reshape(broadcast())),
       [](const Match& m) { return on_groups(m.root_node()); }},
  };
}

const Registration kHeads(rewriting_pass(
    "heads", "Fuses rotary embeddings, and lets attention read grouped heads without repeating them.", heads));

}  // namespace
}  // namespace lockstep::passes
