#include <limits>

#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"

namespace lockstep::onnx {
namespace {

struct Over {
  std::vector<int64_t> axes;
  bool keep_dims = false;
};

/// No axes mean all of them, unless `noop_with_empty_axes` says none. The steps around the reduction still apply then.
Mapping reduction(Value (*reduce)(Value, const Over&)) {
  return [reduce](Call& call) {
    const Value x = input(call);
    Over over{normalize_axes(fixed_axes(call, "axes"), x.rank()), call.flag("keepdims")};
    const bool none_when_empty = is_set(call, "noop_with_empty_axes");
    if (over.axes.empty() && !none_when_empty) over.axes = axis_range(0, x.rank());
    return ops::to_dtype(reduce(x, over), x.dtype());
  };
}

Value sum(Value x, const Over& over) { return ops::sum(x, {over.axes, over.keep_dims}); }

Value mean(Value x, const Over& over) {
  if (is_floating(x.dtype())) return ops::mean(x, {over.axes, over.keep_dims});
  Expr count = 1;
  for (const int64_t axis : over.axes) count = count * x.size(axis);
  return sum(ops::to_dtype(x, x.dtype() == DType::U64 ? DType::U64 : DType::I64), over) / max_of(count, 1);
}

Value sum_of_squares(Value x, const Over& over) {
  if (is_floating(x.dtype())) x = widened(x);
  return sum(x * x, over);
}

Value log_sum_exp(Value x, const Over& over) {
  x = widened(x);
  // Any shift gives the same result, but an infinite one would give NaN.
  const Value largest = ops::detach(ops::max(x, {over.axes, true}));
  const Value shift = ops::where(ops::less(ops::abs(largest), std::numeric_limits<double>::infinity()), largest, 0);
  const Value total = sum(ops::exp(x - shift), over);
  return ops::log(total) + ops::reshaped(shift, total.shape());
}

template <typename Attributes>
Mapping position_of(Value (*op)(Value, const Attributes&)) {
  return [op](Call& call) {
    return op(
        input(call),
        {.axis = call.integer("axis"), .keep_dims = call.flag("keepdims"), .last = is_set(call, "select_last_index")});
  };
}

template <typename Attributes>
Mapping running(Value (*op)(Value, const Attributes&)) {
  return [op](Call& call) {
    const Value x = input(call);
    return op(
        x, {.axis = fixed_axis(call, x.rank()), .exclusive = call.flag("exclusive"), .reverse = call.flag("reverse")});
  };
}

void add_reductions(MappingTable& table) {
  table.declare(Trait::Sum, {"onnx::ReduceSum", "onnx::ReduceMean", "onnx::ReduceProd", "onnx::ReduceL1",
                             "onnx::ReduceL2", "onnx::ReduceSumSquare", "onnx::ReduceLogSum", "onnx::ReduceLogSumExp",
                             "onnx::CumSum", "onnx::CumProd"});

  table.add("onnx::ReduceSum", reduction(sum));
  table.add("onnx::ReduceMean", reduction(mean));
  table.add("onnx::ReduceProd",
            reduction([](Value x, const Over& over) { return ops::prod(x, {over.axes, over.keep_dims}); }));
  table.add("onnx::ReduceMax",
            reduction([](Value x, const Over& over) { return ops::max(x, {over.axes, over.keep_dims}); }));
  table.add("onnx::ReduceMin",
            reduction([](Value x, const Over& over) { return ops::min(x, {over.axes, over.keep_dims}); }));
  table.add("onnx::ReduceSumSquare", reduction(sum_of_squares));
  table.add("onnx::ReduceL1", reduction([](Value x, const Over& over) { return sum(ops::abs(x), over); }));
  table.add("onnx::ReduceL2",
            reduction([](Value x, const Over& over) { return ops::sqrt(sum_of_squares(widened(x), over)); }));
  table.add("onnx::ReduceLogSum", reduction([](Value x, const Over& over) { return ops::log(sum(widened(x), over)); }));
  table.add("onnx::ReduceLogSumExp", reduction(log_sum_exp));
  table.add("onnx::ArgMax", position_of(ops::arg_max));
  table.add("onnx::ArgMin", position_of(ops::arg_min));
  table.add("onnx::CumSum", running(ops::cumsum));
  table.add("onnx::CumProd", running(ops::cumprod));
}

const MappingGroup kReductions(add_reductions);

}  // namespace
}  // namespace lockstep::onnx
