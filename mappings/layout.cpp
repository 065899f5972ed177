#include "mappings/layout.h"

#include <algorithm>

#include "core/bindings.h"
#include "core/error.h"

namespace lockstep {
namespace {

/// A stride's value where no size is 0 or 1, which is enough to rank it among the others.
int64_t typical(const Expr& stride) {
  if (stride.is_constant()) return stride.integer();
  Bindings sizes;
  for (const Expr& symbol : symbols_in(stride)) {
    sizes.set(*symbol.symbol_name(), max_of(symbol.example().value_or(2), 2));
  }
  return sizes.substitute(stride).integer();
}

AxisOrder or_row_major(const AxisOrder& order, size_t rank) {
  return order.empty() ? axis_range(0, static_cast<int64_t>(rank)) : order;
}

/// Neighbouring axes that step through memory as one.
struct Run {
  Expr size;
  Expr stride;
};

/// Innermost first, without the axes of size 1.
std::vector<Run> runs_of(const Shape& shape, const Layout& layout) {
  std::vector<Run> runs;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis].is(1)) continue;
    if (!runs.empty() && identical(layout.strides[axis], runs.back().size * runs.back().stride)) {
      runs.back().size = runs.back().size * shape[axis];
    } else {
      runs.push_back({shape[axis], layout.strides[axis]});
    }
  }
  return runs;
}

}  // namespace

AxisOrder order_of(MemoryFormat format, int64_t rank) {
  AxisOrder order = axis_range(0, rank);
  if (format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve) return order;
  const int64_t needed = format == MemoryFormat::ChannelsLast ? 4 : 5;
  if (rank != needed) throw Error::bad_input("this channels-last format needs rank {}, not {}", needed, rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder order_of(const Layout& layout) {
  AxisOrder order = or_row_major({}, layout.strides.size());
  // Broadcast axes say nothing about the order, and keep their places.
  std::vector<std::pair<int64_t, int64_t>> ranked;
  for (const int64_t axis : order) {
    if (const int64_t stride = typical(layout.strides[axis]); stride != 0) ranked.emplace_back(-stride, axis);
  }
  std::vector<std::pair<int64_t, int64_t>> sorted = ranked;
  std::sort(sorted.begin(), sorted.end());
  for (size_t i = 0; i < ranked.size(); ++i) order[ranked[i].second] = sorted[i].second;
  return order;
}

Layout dense_layout(const Shape& shape, const AxisOrder& order) {
  const AxisOrder axes = or_row_major(order, shape.size());
  Layout layout{Shape(shape.size()), 0};
  Expr stride = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    layout.strides[axes[i]] = stride;
    if (!shape[axes[i]].is(0)) stride = stride * shape[axes[i]];
  }
  return layout;
}

Expr is_dense(const Shape& shape, const Layout& layout, const AxisOrder& order) {
  const Layout wanted = dense_layout(shape, order);
  Expr dense = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (identical(layout.strides[axis], wanted.strides[axis])) continue;
    dense = dense && (eq(shape[axis], 1) || eq(layout.strides[axis], wanted.strides[axis]));
  }
  return dense || eq(product(shape), 0);
}

std::optional<Layout> reshaped_layout(const Shape& from, const Layout& layout, const Shape& to) {
  const std::vector<Run> runs = runs_of(from, layout);
  Layout result{Shape(to.size(), 1), layout.offset};
  if (runs.empty() || product(from).is(0)) return Layout{dense_layout(to).strides, layout.offset};
  size_t run = 0;
  Expr covered = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    result.strides[axis] = covered * runs[run].stride;
    covered = covered * to[axis];
    if (run + 1 < runs.size() && identical(covered, runs[run].size)) {
      ++run;
      covered = 1;
    }
  }
  // The element counts agree, so whatever is left fills the last run.
  if (run + 1 < runs.size()) return std::nullopt;
  return result;
}

Expr may_reshape_in_place(const Shape& shape, const Layout& layout) {
  const std::vector<Run> runs = runs_of(shape, layout);
  Expr may = false;
  for (size_t i = 0; i < runs.size(); ++i) {
    may = may || le(runs[i].size, 1);
    if (i > 0) may = may || eq(runs[i].stride, runs[i - 1].size * runs[i - 1].stride);
  }
  return may;
}

}  // namespace lockstep
