#pragma once

#include <optional>

#include "mappings/call.h"

namespace lockstep::walk {

/// A list of tensors or numbers whose length the run decides, held as one tensor. Such a list keeps its identity
/// as a source value, and has one marker in the place of its items.
struct Rows {
  /// The items stacked along a new first axis, or joined along `ragged_axis`.
  SourceValue joined;
  /// The one axis along which the items' sizes differ, and those sizes.
  std::optional<int64_t> ragged_axis;
  SourceValue lengths;
  bool of_numbers = false;

  /// No items. The size along the ragged axis is ignored.
  static Rows empty(Graph& graph, const TensorType& item, std::optional<int64_t> ragged_axis, bool of_numbers);
  /// From a list that is held so already, or from any other that is not empty.
  static Rows of(Graph& graph, const SourceValue& list);
  static Rows of(const SourceValue& list);

  SourceValue to_list() const;
  Expr count() const;
  /// With the size of all items together along the ragged axis.
  TensorType item_type() const;

  /// `index` counted from the front, after a check that there is such an item.
  Expr place_of(const Expr& index) const;
  SourceValue item(const Expr& index) const;
  /// `count` items from `first`, all of which exist.
  Rows part(const Expr& first, const Expr& count) const;
  /// Only the first axis to differ can become ragged. Sizes along others must be equal, under a guard.
  Rows followed_by(Rows other) const;
  Rows with(const SourceValue& item) const;
  Rows ragged_along(int64_t axis) const;
};

bool is_rows(const SourceValue& value);
/// Rows, or columns of them.
bool has_open_length(const SourceValue& value);

/// A number as a tensor of rank 0 that loses nothing of it.
Value number_as_tensor(Graph& graph, const Expr& number);
DType exact_dtype_of(const Expr& number);

/// A tensor that holds copies of what PyTorch would share with `sources`, under strides that are not kept.
SourceValue standing_for(Value value, const SourceValues& sources);

/// The result of `unbind`, `split`, `tolist` or `[0] * n` where the number of items is not fixed; nothing for any other
/// call. Without `on_sizes`, only where that number depends on data.
std::optional<Rows> make_rows(Call& call, bool on_sizes);

/// Whether a call has such a list among its arguments, or indexes or orders another list in a way that only a run can.
bool needs_rows(const Call& call);
/// Throws unsupported for most operators.
SourceValue apply_to_rows(Call& call);
/// Its part for ONNX's operators on sequences; nothing for any other operator.
std::optional<SourceValue> apply_onnx_to_rows(const Rows& rows, Call& call);

}  // namespace lockstep::walk
