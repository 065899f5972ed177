#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep::passes {

/// A run of evenly spaced elements.
struct Stride {
  int64_t size = 1;
  int64_t step = 0;
};

/// Where the elements that reshapes, permutes and slices would copy lie in a dense tensor.
struct StridedView {
  Value base;
  int64_t offset = 0;
  Dims dims;
  /// Nested loops that visit the elements in order, outermost first. They need not line up with `dims`.
  std::vector<Stride> loops;

  /// All of `value`, which is not empty.
  static StridedView of(Value value);

  /// These give nothing where the result is no longer a set of nested loops.
  std::optional<StridedView> permuted(const std::vector<int64_t>& order) const;
  std::optional<StridedView> sliced(const Dims& starts, const Dims& steps, const Dims& sizes) const;
  /// Repeated as by `broadcast`.
  std::optional<StridedView> broadcast(const Dims& sizes) const;

  /// The step along each axis, 0 for one of size 1; nothing where an axis is not evenly spaced.
  std::optional<Dims> steps() const;
};

}  // namespace lockstep::passes
