#include "mappings/layout.h"

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "core/sizes/bindings.h"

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
  if (run + 1 == runs.size()) return result;
  // So it does behind an axis that stays, though its sizes be spelled otherwise, as n and 4 * (n // 4) are.
  if (to.empty() || !identical(from.front(), to.front())) return std::nullopt;
  const auto rest = [](const Shape& sizes) { return Shape(sizes.begin() + 1, sizes.end()); };
  std::optional<Layout> inner = reshaped_layout(rest(from), {rest(layout.strides), layout.offset}, rest(to));
  if (inner) inner->strides.insert(inner->strides.begin(), layout.strides.front());
  return inner;
}

// Wherever memory does not run on from one axis to the next that has several elements, an axis of `to` must end too.
Expr reshapes_in_place(const Shape& from, const Layout& layout, const Shape& to) {
  const std::vector<Run> runs = runs_of(from, layout);
  Expr in_place = true;
  Expr within = 1;
  for (size_t inner = 0; inner + 1 < runs.size(); ++inner) {
    const auto& [size, stride] = runs[inner];
    within = within * size;
    Expr runs_on = true;
    for (size_t outer = runs.size() - 1; outer > inner; --outer) {
      const Expr is_skipped = eq(runs[outer].size, 1);
      runs_on = (is_skipped && runs_on) || (!is_skipped && eq(runs[outer].stride, size * stride));
    }
    Expr axis_ends = false;
    for (auto axis = to.begin(); axis != to.end(); ++axis)
      axis_ends = axis_ends || eq(product({axis, to.end()}), within);
    in_place = in_place && (eq(size, 1) || runs_on || axis_ends);
  }
  return in_place;
}

bool always_reshapes_in_place(const Shape& from, const Shape& to) {
  Layout unrelated{{}, 0};
  for (size_t axis = 0; axis < from.size(); ++axis)
    unrelated.strides.push_back(Expr::size_symbol(format_text("stride {}", axis)));
  return reshaped_layout(from, unrelated, to).has_value();
}

bool looks_channels_last(const Shape& shape, const Layout& layout) {
  const AxisOrder order =
      order_of(shape.size() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d, std::ssize(shape));
  const int64_t channel_stride = typical(layout.strides[1]);
  int64_t covered = channel_stride;
  for (const int64_t axis : std::views::reverse(order)) {
    // Where an image is a single number, the strides say nothing.
    if (typical(layout.strides[axis]) < covered || (axis == 0 && covered == channel_stride)) return false;
    covered = typical(layout.strides[axis]) * std::max<int64_t>(typical(shape[axis]), 1);
  }
  return channel_stride != 0;
}

}  // namespace lockstep
