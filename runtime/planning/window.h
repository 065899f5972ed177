#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep {

/// Evenly spaced elements of a tensor with concrete sizes, as slices of slices select them. Where they begin may depend
/// on symbols. They are read with `take` and written with `put`, as rows of adjacent elements, at a cost that does not
/// grow with the rest of the tensor.
class Window {
 public:
  /// All of `base`.
  explicit Window(Value base);

  Window sliced(const Shape& starts, const Dims& steps, const Dims& sizes) const;
  Window permuted(const std::vector<int64_t>& order) const;
  /// With axes of size 1 added or dropped; nothing for any other change.
  std::optional<Window> reshaped(const Dims& dims) const;

  Value base() const { return base_; }
  bool is_fixed() const { return offset_.is_constant(); }
  bool operator==(const Window& other) const;

  /// Where it is fixed and one run of adjacent elements: the first of them.
  std::optional<int64_t> start_of_run() const;

  int64_t row_count() const { return element_count(dims_) / row_length(); }
  /// The row of the base that it begins in.
  Expr first_row() const { return floor_div(offset_, row_length()); }

  /// `first` is an i64 of rank 0 that holds `first_row()`.
  Value read(Value first) const;
  /// The base with the window's elements replaced.
  Value write(Value first, Value part) const;

 private:
  int64_t row_length() const;
  Value base_as_rows() const;
  Value rows_from(Value first) const;

  Value base_;
  Expr offset_ = 0;
  /// The offset is a multiple of this, whatever the symbols are.
  int64_t alignment_;
  Dims dims_;
  Dims strides_;
};

}  // namespace lockstep
