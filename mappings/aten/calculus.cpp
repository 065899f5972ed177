// Finite differences and the trapezoid rule.
#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/scan/ops.h"

namespace lockstep::aten {
namespace {

/// `x` along an axis without its first `front` and last `back` elements.
Value trimmed(Value x, int64_t axis, int64_t front, int64_t back) {
  return ops::narrowed(x, axis, min_of(front, x.size(axis)), max_of(x.size(axis) - front - back, 0));
}

Value differences(Value x, int64_t axis) {
  const Value later = trimmed(x, axis, 1, 0);
  const Value earlier = trimmed(x, axis, 0, 1);
  return x.dtype() == DType::Bool ? ops::logical_xor(later, earlier) : minus(later, earlier);
}

Value diff(Call& call) {
  const int64_t order = call.integer("n");
  if (order < 0) throw Error::bad_input("diff takes no negative order, such as {}", order);
  const int64_t axis = normalize_axis(call.integer("dim"), call.tensor("self").rank());
  Values parts = call.promoted({"prepend", "self", "append"});
  if (order == 0) return call.tensor("self");
  std::erase(parts, Value());
  Value result = ops::concatenated(parts, axis);
  for (int64_t i = 0; i < order && !result.size(axis).is(0); ++i) result = differences(result, axis);
  return result;
}

/// The area of each trapezoid under `y`.
Value trapezoid_areas(Call& call, const Operands& in, int64_t axis) {
  const Value y = in["y"];
  Value widths = in["dx"];
  if (Value x = in["x"]) {
    if (x.rank() == 1) x = lying_along(x, axis, y.rank());
    while (x.rank() < y.rank()) x = ops::unsqueezed(x, 0);
    widths = differences(x, axis);
  }
  const Value heights = plus(trimmed(y, axis, 0, 1), trimmed(y, axis, 1, 0));
  return times(times(heights, widths), value_as(call.graph(), 0.5, y.dtype()));
}

Value trapezoid(Call& call) {
  const Operands in = Operands::floating(call, {"y", "x"});
  const int64_t axis = normalize_axis(call.integer("dim"), call.tensor("y").rank());
  const Reduced along{{axis}};
  if (in["x"]) return in.rounded(along.sum(trapezoid_areas(call, in, axis)));
  // PyTorch takes half of each end off the whole sum, so an infinity at an end gives NaN.
  const Value y = in["y"];
  const Expr one = min_of(y.size(axis), 1);
  const Value ends = along.sum(plus(ops::narrowed(y, axis, 0, one), ops::narrowed(y, axis, y.size(axis) - one, one)));
  return in.rounded(times(minus(along.sum(y), times(ends, value_as(call.graph(), 0.5, y.dtype()))), in["dx"]));
}

Value cumulative_trapezoid(Call& call) {
  const Operands in = Operands::floating(call, {"y", "x"});
  const int64_t axis = normalize_axis(call.integer("dim"), call.tensor("y").rank());
  return in.rounded(
      on_parts(trapezoid_areas(call, in, axis), [&](Value areas) { return ops::cumsum(areas, {.axis = axis}); }));
}

/// The derivative of the parabola through each three neighbours, or at the ends of the line through two.
/// `steps` is the distance between all neighbours, or lies along the axis with one for each pair.
Value derivative(Value y, int64_t axis, Value steps, int64_t edge_order) {
  const Expr& length = y.size(axis);
  const auto step = [&](const Expr& start, const Expr& count) {
    return steps.rank() == 0 ? steps : ops::narrowed(steps, 0, start, count);
  };
  const Value slopes = differences(y, axis) / steps;
  const Value before = step(0, length - 2);
  const Value after = step(1, length - 2);
  const Value curvature = differences(slopes, axis) / (before + after);
  Value first = ops::narrowed(slopes, axis, 0, 1);
  Value last = ops::narrowed(slopes, axis, length - 2, 1);
  if (edge_order == 2) {
    first = first - ops::narrowed(curvature, axis, 0, 1) * step(0, 1);
    last = last + ops::narrowed(curvature, axis, length - 3, 1) * step(length - 2, 1);
  }
  // At even steps the middle element has no part, not even as a NaN.
  const Value inner = steps.rank() == 0 ? (trimmed(y, axis, 2, 0) - trimmed(y, axis, 0, 2)) / (before + after)
                                        : (trimmed(slopes, axis, 0, 1) * after + trimmed(slopes, axis, 1, 0) * before) /
                                              (before + after);
  return ops::concatenated({first, inner, last}, axis);
}

Values gradient(Call& call) {
  const Value self = call.tensor("self");
  const std::vector<int64_t> axes =
      call.has("dim") ? normalize_axes(call.integers("dim"), self.rank()) : axis_range(0, self.rank());
  const int64_t edge_order = call.integer("edge_order");
  if (edge_order != 1 && edge_order != 2)
    throw Error::bad_input("gradient takes an edge order of 1 or 2, not {}", edge_order);
  const SourceValue spacing = call.has("spacing") ? call.argument("spacing") : SourceValue(1);
  const SourceValues spacings = spacing.is_sequence() ? spacing.items() : SourceValues(axes.size(), spacing);
  if (spacings.size() != axes.size())
    throw Error::bad_input("gradient needs one spacing for each of the axes {}", axes);
  Values results;
  for (size_t i = 0; i < axes.size(); ++i) {
    ops::check_that(call.graph(), gt(self.size(axes[i]), edge_order),
                    "gradient needs more elements than its edge order");
    const Operands in(call, floating_dtype(result_type({call.argument("self"), spacings[i]})));
    const Value y = in["self"];
    Value steps = value_as(call.graph(), spacings[i], y.dtype());
    if (steps.rank() > 0) steps = lying_along(differences(steps, 0), axes[i], y.rank());
    results.push_back(in.rounded(derivative(y, axes[i], steps, edge_order)));
  }
  return results;
}

void add_calculus(MappingTable& table) {
  table.add("aten::diff", diff);
  table.add({"aten::trapezoid", "aten::trapz"}, trapezoid);
  table.add("aten::cumulative_trapezoid", cumulative_trapezoid);
  table.add("aten::gradient", gradient);
}

const MappingGroup kCalculus(add_calculus);

}  // namespace
}  // namespace lockstep::aten
