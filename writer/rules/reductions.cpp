#include <algorithm>

#include "ops/reduction/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

/// `of_nothing` is the result where an axis is empty.
template <typename Attributes>
Value reduced(const Call& call, std::string_view type, const Expr& of_nothing) {
  const Value x = call.input();
  const auto [given, keep_dims] = Attributes::of(call.node());
  const Dims axes = normalize_axes(given, x.rank());
  if (std::ranges::all_of(axes, [&](int64_t axis) { return x.size(axis).is(1); }))
    return reshaped(x, call.output().shape());
  if (product(x.shape()).is(0)) return filled_like(call.output(), of_nothing);
  const OnnxAttribute keeps = {"keepdims", int64_t{keep_dims}};
  const bool takes_axes = call.opset() >= 18 || type == "ReduceSum";
  const Value y =
      takes_axes ? call.emit(type, {x, ints(call, axes)}, {keeps}) : call.emit(type, {x}, {keeps, {"axes", axes}});
  // ONNX leaves the mean of nothing open, and a wider dtype has other extremes.
  if (type != "ReduceMean" && kernel_dtype(type, x.dtype()) == x.dtype()) return y;
  Expr is_empty = false;
  for (const int64_t axis : axes) is_empty = is_empty || eq(x.size(axis), 0);
  return where(scalar(call.graph(), is_empty, DType::Bool), of_nothing, y);
}

/// ONNX Runtime takes the low half of an int64 to be signed as it compares. So the high halves are compared first, and
/// then the low halves of those that tie.
Value extreme_by_halves(const Call& call, const Dims& axes, const Expr& losing_half) {
  constexpr int64_t kHalf = int64_t{1} << 32;
  const auto best_of = [&](Value halves) { return call.again({halves}).front(); };
  const Value x = to_dtype(call.input(), DType::I64);
  const Value low = remainder(x, kHalf);
  const Value high = to_dtype((x - low) / kHalf, DType::I32);
  const Value best_high = best_of(high);
  Shape kept = x.shape();
  for (const int64_t axis : axes) kept[normalize_axis(axis, x.rank())] = 1;
  const Value is_tied = equal(high, reshaped(best_high, kept));
  const Value best_low = best_of(where(is_tied, to_dtype(low - kHalf / 2, DType::I32), losing_half));
  const Value y = to_dtype(best_high, DType::I64) * kHalf + (to_dtype(best_low, DType::I64) + kHalf / 2);
  return to_dtype(y, call.output().dtype());
}

/// ONNX leaves open what becomes of NaN in an extreme, and runtimes pass over it.
template <typename Attributes>
Rule extreme(std::string_view type, Expr (*of_nothing)(DType)) {
  return [=](const Call& call) {
    const Value x = call.input();
    const auto [axes, keep_dims] = Attributes::of(call.node());
    if (kernel_dtype(type, x.dtype()) == DType::I64) return extreme_by_halves(call, axes, of_nothing(DType::I32));
    const Value y = reduced<Attributes>(call, type, of_nothing(x.dtype()));
    if (!is_floating(x.dtype())) return y;
    return y + sum(where(is_nan(x), x, 0), {axes, keep_dims});
  };
}

template <typename Attributes>
Rule position_of_extreme(std::string_view type) {
  return [type](const Call& call) {
    const Value x = call.input();
    const auto [axis, keep_dims, last] = Attributes::of(call.node());
    const OnnxAttributes attributes = {{"axis", normalize_axis(axis, x.rank())},
                                       {"keepdims", int64_t{keep_dims}},
                                       {"select_last_index", int64_t{last}}};
    const Value position = call.emit(type, {x}, attributes);
    if (!is_floating(x.dtype())) return position;
    const Value nans = to_dtype(is_nan(x), DType::I32);
    return where(greater(max(nans, {{axis}, keep_dims}), 0), call.emit("ArgMax", {nans}, attributes), position);
  };
}

void add_reductions(RuleTable& table) {
  table.add("sum", [](const Call& call) { return reduced<SumAttributes>(call, "ReduceSum", 0); });
  table.add("mean", [](const Call& call) { return reduced<MeanAttributes>(call, "ReduceMean", kNaN); });
  table.add("prod", [](const Call& call) { return reduced<ProdAttributes>(call, "ReduceProd", 1); });
  table.add("max", extreme<MaxAttributes>("ReduceMax", lowest_of));
  table.add("min", extreme<MinAttributes>("ReduceMin", highest_of));
  table.add("arg_max", position_of_extreme<ArgMaxAttributes>("ArgMax"));
  table.add("arg_min", position_of_extreme<ArgMinAttributes>("ArgMin"));
}

const RuleGroup kReductions(add_reductions);

}  // namespace
}  // namespace lockstep::writer
