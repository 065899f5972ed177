#include <limits>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/scan/rules.h"

namespace lockstep::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The way that a scan runs.
struct Direction {
  int64_t axis;
  bool reverse;

  template <typename ScanAttributes>
  static Direction of(const ScanAttributes& attributes) {
    return {attributes.flatten ? 0 : attributes.axis, attributes.reverse};
  }

  /// For each element, the one that the scan meets just before it; `fill` for the first.
  Value previous(Value x, const Expr& fill) const {
    return narrowed(padded(x, axis, reverse ? 0 : 1, reverse ? 1 : 0, fill), axis, reverse ? 1 : 0, x.size(axis));
  }

  Value next(Value x, const Expr& fill) const { return Direction{axis, !reverse}.previous(x, fill); }

  /// r[i] = upstream[i] + carry[i] * r[next i]
  Value carried_back(Value carry, Value upstream) const {
    return linear_scan(carry, upstream, {.axis = axis, .reverse = !reverse});
  }
};

/// The input as the scan sees it: flattened, and in the result's dtype.
Value scanned_input(const GradientCall& call) {
  return reshaped(to_dtype(call.input(), call.output().dtype()), call.output().shape());
}

Gradients as_input(const GradientCall& call, Value gradient) {
  return {to_dtype(reshaped(gradient, call.input().shape()), call.input().dtype())};
}

/// exp(part - whole) for part <= whole, and 0 where both are -inf.
Value share(Value part, Value whole) { return exp(part - where(equal(whole, -kInfinity), 0, whole)); }

Gradients scattered_to_indices(const GradientCall& call, int64_t axis) {
  return {scatter(zeros_like(call.input()), call.output(1), call.upstream(),
                  {.axis = axis, .combine = ScatterAttributes::Combine::Add})};
}

}  // namespace

Gradients cumsum_gradient(const GradientCall& call, const CumsumAttributes& attributes) {
  const Direction way = Direction::of(attributes);
  return as_input(
      call, cumsum(call.upstream(), {.axis = way.axis, .exclusive = attributes.exclusive, .reverse = !way.reverse}));
}

/// Divides by nothing, so zeros need no case of their own.
Gradients cumprod_gradient(const GradientCall& call, const CumprodAttributes& attributes) {
  const Direction way = Direction::of(attributes);
  const Value x = scanned_input(call);
  const Value before = attributes.exclusive ? call.output() : way.previous(call.output(), 1);
  const Value upstream = attributes.exclusive ? way.next(call.upstream(), 0) : call.upstream();
  return as_input(call, before * way.carried_back(way.next(x, 0), upstream));
}

/// The sum over j >= i of upstream[j] * exp(x[i] - y[j]), as a recurrence whose factors all lie in [0, 1]. It takes
/// no logarithm of the upstream gradient, which may therefore be zero or of either sign.
Gradients logcumsumexp_gradient(const GradientCall& call, const LogcumsumexpAttributes& attributes) {
  const Direction way = Direction::of(attributes);
  const DType dtype = call.output().dtype();
  // A result that was rounded to a half type is too coarse to subtract from its neighbours.
  const DType wide = is_half(dtype) ? DType::F32 : dtype;
  const Value x = to_dtype(scanned_input(call), wide);
  const Value y = attributes.exclusive || wide != dtype ? logcumsumexp(x, {.axis = way.axis, .reverse = way.reverse})
                                                        : call.output();
  const Value upstream = to_dtype(attributes.exclusive ? way.next(call.upstream(), 0) : call.upstream(), wide);
  return as_input(call, share(x, y) * way.carried_back(share(y, way.next(y, kInfinity)), upstream));
}

Gradients linear_scan_gradient(const GradientCall& call, const LinearScanAttributes& attributes) {
  const Direction way{attributes.axis, attributes.reverse};
  const Value by_term = way.carried_back(way.next(call.input(0), 0), call.upstream());
  return {by_term * way.previous(call.output(), 0), by_term};
}

Gradients cummax_gradient(const GradientCall& call, const CummaxAttributes& attributes) {
  return scattered_to_indices(call, attributes.axis);
}

Gradients cummin_gradient(const GradientCall& call, const CumminAttributes& attributes) {
  return scattered_to_indices(call, attributes.axis);
}

}  // namespace lockstep::ops
