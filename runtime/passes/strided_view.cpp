#include "runtime/passes/strided_view.h"

namespace lockstep::passes {
namespace {

using Loops = std::vector<Stride>;

/// Without loops of one round, and with those joined that run on from each other.
Loops merged(const Loops& loops) {
  Loops result;
  for (const Stride& loop : loops) {
    if (loop.size == 1) continue;
    if (!result.empty() && result.back().step == loop.size * loop.step) {
      result.back() = {result.back().size * loop.size, loop.step};
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

/// The loops of each axis; nothing where an axis ends unevenly within a loop.
std::optional<std::vector<Loops>> by_axis(const StridedView& view) {
  Loops left = merged(view.loops);
  std::vector<Loops> axes(view.dims.size());
  for (size_t axis = axes.size(); axis-- > 0;) {
    for (int64_t needed = view.dims[axis]; needed > 1;) {
      Stride& inner = left.back();
      const int64_t taken = std::min(needed, inner.size);
      if (needed % taken != 0 || inner.size % taken != 0) return std::nullopt;
      axes[axis].insert(axes[axis].begin(), {taken, inner.step});
      needed /= taken;
      inner = {inner.size / taken, inner.step * taken};
      if (inner.size == 1) left.pop_back();
    }
  }
  return axes;
}

}  // namespace

StridedView StridedView::of(Value value) { return {value, 0, value.dims(), {{element_count(value.dims()), 1}}}; }

std::optional<StridedView> StridedView::permuted(const std::vector<int64_t>& order) const {
  const std::optional<std::vector<Loops>> axes = by_axis(*this);
  if (!axes) return std::nullopt;
  StridedView view = {base, offset};
  for (const int64_t axis : normalize_axes(order, std::ssize(dims))) {
    view.dims.push_back(dims[axis]);
    view.loops.insert(view.loops.end(), (*axes)[axis].begin(), (*axes)[axis].end());
  }
  return view;
}

std::optional<StridedView> StridedView::sliced(const Dims& starts, const Dims& steps, const Dims& sizes) const {
  const std::optional<Dims> own = this->steps();
  if (!own) return std::nullopt;
  StridedView view = {base, offset, sizes};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    view.offset += starts[axis] * (*own)[axis];
    if (sizes[axis] > 1) view.loops.push_back({sizes[axis], steps[axis] * (*own)[axis]});
  }
  return view;
}

std::optional<StridedView> StridedView::broadcast(const Dims& sizes) const {
  std::optional<std::vector<Loops>> axes = by_axis(*this);
  if (!axes) return std::nullopt;
  axes->insert(axes->begin(), sizes.size() - dims.size(), Loops());
  StridedView view = {base, offset, sizes};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if ((*axes)[axis].empty()) view.loops.push_back({sizes[axis], 0});
    view.loops.insert(view.loops.end(), (*axes)[axis].begin(), (*axes)[axis].end());
  }
  return view;
}

std::optional<Dims> StridedView::steps() const {
  const std::optional<std::vector<Loops>> axes = by_axis(*this);
  if (!axes) return std::nullopt;
  Dims result;
  for (const Loops& axis : *axes) {
    if (axis.size() > 1) return std::nullopt;
    result.push_back(axis.empty() ? 0 : axis[0].step);
  }
  return result;
}

}  // namespace lockstep::passes
