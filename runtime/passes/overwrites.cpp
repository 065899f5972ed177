// Every way to replace a part of a tensor becomes `overwrite`, which the plan runs in place where nothing reads the old
// elements afterwards.
#include "ops/build.h"
#include "ops/decoding/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/plain.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/rewrites.h"
#include "runtime/planning/window.h"

namespace lockstep::passes {
namespace {

constexpr Op overwrite{ops::overwrite_op}, put{ops::put_op}, scatter{ops::scatter_op}, slice{ops::slice_op},
    splice{ops::splice_op};

/// A part that is this much of the whole, or has more rows, is copied as fast along with the rest.
constexpr int64_t kLargestShare = 4;
constexpr int64_t kMostRows = 4096;

Value from_put(const Node& node) {
  const auto attributes = ops::PutAttributes::of(node);
  if (attributes.accumulate) return {};
  return ops::overwrite(node.input(), node.input(1), node.input(2), {.axis = attributes.axis});
}

Value from_scatter(const Node& node) {
  const auto attributes = ops::ScatterAttributes::of(node);
  if (attributes.combine != ops::ScatterAttributes::Combine::Replace) return {};
  return ops::overwrite(node.input(), node.input(1), node.input(2), {.axis = attributes.axis, .elements = true});
}

Window window_of(const Node& node) {
  const auto attributes = ops::SpliceAttributes::of(node);
  return Window(node.input()).sliced(attributes.starts, to_dims(attributes.steps), node.input(1).dims());
}

Value from_splice(const Node& node) {
  const Window window = window_of(node);
  if (window.row_count() > kMostRows || count_of(node.input(1)) * kLargestShare > count_of(node.input())) return {};
  const Value written = window.write(ops::scalar(node.graph(), window.first_row(), DType::I64), node.input(1));
  const Node& rows = *(written.producer()->is("put") ? written : written.producer()->input()).producer();
  return ops::reshaped(from_put(rows), written.shape());
}

/// A write through a view, as in `cache[layer][:, :, position] = key`, is a slice, a write to that, and a splice that
/// puts it back. Where the slice is one run of elements, the write goes straight to the whole.
Value write_through(const Node& taking, const Node& writing, const Node& returning) {
  const auto taken = ops::SliceAttributes::of(taking);
  const auto attributes = ops::OverwriteAttributes::of(writing);
  const Value whole = taking.input();
  const Window window = window_of(returning);
  if (attributes.elements || window.row_count() != 1 ||
      window != Window(whole).sliced(taken.starts, to_dims(taken.steps), taking.output().dims())) {
    return {};
  }
  const ops::AxisSplit split(writing.input().dims(), attributes.axis);
  const int64_t rows = split.outer * split.length;
  const Value own_rows = ops::indices(whole.graph(), rows) + window.first_row() * rows;
  // This also refuses an index that is out of range.
  const Value index = ops::take(ops::reshaped(own_rows, {split.outer, split.length}), writing.input(1), {.axis = 1});
  const Value written =
      ops::overwrite(ops::reshaped(whole, {count_of(whole) / split.inner, split.inner}), ops::flattened(index),
                     ops::reshaped(writing.input(2), {count_of(index), split.inner}));
  return ops::reshaped(written, whole.shape());
}

/// `pattern` behind any reshapes.
Pattern reshapes_of(const Pattern& pattern) {
  constexpr Op reshape{ops::reshape_op};
  return either({pattern, reshape(pattern), reshape(reshape(pattern))});
}

Rewrites overwrites(const Device& /*device*/) {
  const Pattern x([](Value value) { return !value.constant(); });
  const Pattern part = slice(x);
  const Pattern written = overwrite(reshapes_of(part));
  return {
      {put(x), [](const Match& m) { return from_put(m.root_node()); }},
      {scatter(x), [](const Match& m) { return from_scatter(m.root_node()); }},
      {splice(x, reshapes_of(written)),
       [=](const Match& m) { return write_through(m.node(part), m.node(written), m.root_node()); }},
      {splice(x), [](const Match& m) { return from_splice(m.root_node()); }},
  };
}

const Registration kOverwrites(rewriting_pass("overwrites",
                                              "Lets a write to a part of a tensor leave the rest where it is.",
                                              overwrites));

}  // namespace
}  // namespace lockstep::passes
