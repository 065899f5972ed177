// ONNX has one scan, the sum. The others double their reach in each of log2(n) steps: an element takes in the one
// 1 before it, then 2, then 4. So a running log-sum-exp only ever adds two numbers, and cannot overflow.

#include "ops/scan/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

/// Joins what two neighbouring runs of elements have come to.
using Join = std::function<Values(const Values& earlier, const Values& later)>;

Values each(Values values, const std::function<Value(Value)>& change) {
  for (Value& value : values) value = change(value);
  return values;
}

Values doubled(const Values& parts, int64_t axis, const Expr& reach, const Join& join) {
  const Expr rest = parts.front().size(axis) - reach;
  Values joined = join(each(parts, [&](Value x) { return narrowed(x, axis, 0, rest); }),
                       each(parts, [&](Value x) { return narrowed(x, axis, reach, rest); }));
  for (size_t i = 0; i < parts.size(); ++i)
    joined[i] = concatenated({narrowed(parts[i], axis, 0, reach), joined[i]}, axis);
  return joined;
}

Values scanned(Values parts, int64_t axis, bool reverse, const Join& join) {
  const auto flip = [&](Value x) { return flipped(x, axis); };
  if (reverse) return each(scanned(each(parts, flip), axis, false, join), flip);
  const Expr length = parts.front().size(axis);
  if (length.is_constant()) {
    for (int64_t reach = 1; reach < length.integer(); reach *= 2) parts = doubled(parts, axis, reach, join);
    return parts;
  }
  parts.push_back(scalar(parts.front().graph(), 1, DType::I64));
  parts = repeat_while(
      parts, [&](const Values& at) { return less(at.back(), length); },
      [&](const Values& at) {
        Values next = doubled({at.begin(), at.end() - 1}, axis, read_size(at.back(), "reach"), join);
        next.push_back(at.back() * 2);
        return next;
      });
  parts.pop_back();
  return parts;
}

/// For the attributes that the sum, the product and the log-sum-exp share.
template <typename Attributes>
Value scanned_by(Value x, const Attributes& a, const Expr& opening, Value (*combine)(const Operand&, const Operand&)) {
  const bool is_flat = a.flatten || x.rank() == 0;
  const int64_t axis = is_flat ? 0 : a.axis;
  Value y = is_flat ? flattened(x) : x;
  if (is_half(y.dtype())) y = to_dtype(y, DType::F32);
  if (a.exclusive) y = padded(y, axis, a.reverse ? -1 : 1, a.reverse ? 1 : -1, opening);
  const auto join = [&](const Values& earlier, const Values& later) { return Values{combine(earlier[0], later[0])}; };
  return to_dtype(scanned({y}, axis, a.reverse, join).front(), x.dtype());
}

Value write_cumsum(const Call& call) {
  const auto a = CumsumAttributes::of(call.node());
  const bool is_flat = a.flatten || call.input().rank() == 0;
  const Value x = is_flat ? flattened(call.input()) : call.input();
  const Value axis = scalar(call.graph(), is_flat ? 0 : normalize_axis(a.axis, x.rank()), DType::I64);
  const Value y = call.emit_as(x.type(), "CumSum", {x, axis},
                               {{"exclusive", int64_t{a.exclusive}}, {"reverse", int64_t{a.reverse}}});
  return reshaped(y, call.output().shape());
}

Value write_cumprod(const Call& call) {
  return reshaped(scanned_by(call.input(), CumprodAttributes::of(call.node()), 1, mul), call.output().shape());
}

Value write_logcumsumexp(const Call& call) {
  const Value x = to_dtype(call.input(), call.output().dtype());
  return reshaped(scanned_by(x, LogcumsumexpAttributes::of(call.node()), -kInfinity, log_add_exp),
                  call.output().shape());
}

Value write_linear_scan(const Call& call) {
  if (call.input().rank() == 0) return call.input(1);
  const auto [axis, reverse] = LinearScanAttributes::of(call.node());
  return scanned(call.node().inputs(), axis, reverse, [](const Values& earlier, const Values& later) {
    return Values{later[0] * earlier[0], later[0] * earlier[1] + later[1]};
  })[1];
}

Values running_extreme(Value x, int64_t axis, Value (*wins)(const Operand&, const Operand&)) {
  if (x.rank() == 0) return {x, scalar(x.graph(), 0, DType::I64)};
  const Value positions = broadcast_to(positions_along(x, axis), x.shape());
  return scanned({x, positions}, axis, false, [&](const Values& earlier, const Values& later) {
    const Value is_later = logical_or(is_nan(later[0]), wins(later[0], earlier[0]));
    return Values{where(is_later, later[0], earlier[0]), where(is_later, later[1], earlier[1])};
  });
}

void add_scans(RuleTable& table) {
  table.add("cumsum", computed_in(DType::F32, write_cumsum));
  table.add("cumprod", write_cumprod);
  table.add("logcumsumexp", write_logcumsumexp);
  table.add("linear_scan", computed_in(DType::F32, write_linear_scan));
  table.add("cummax", [](const Call& call) {
    return running_extreme(call.input(), CummaxAttributes::of(call.node()).axis, greater_equal);
  });
  table.add("cummin", [](const Call& call) {
    return running_extreme(call.input(), CumminAttributes::of(call.node()).axis, less_equal);
  });
}

const RuleGroup kScans(add_scans);

}  // namespace
}  // namespace lockstep::writer
