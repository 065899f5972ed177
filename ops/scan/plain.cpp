#include "ops/plain.h"

#include <limits>

#include "ops/elementwise/formulas.h"
#include "ops/reduction/extremes.h"
#include "ops/scan/rules.h"

namespace lockstep::ops {
namespace {

/// Walks every line along an axis, from `initial`, by `state = step(state, offset, position)`.
template <typename State, typename Step>
void walk_lines(const AxisSplit& split, bool reverse, State initial, Step step) {
  for (int64_t before = 0; before < split.outer; ++before) {
    for (int64_t after = 0; after < split.inner; ++after) {
      State state = initial;
      for (int64_t i = 0; i < split.length; ++i) {
        const int64_t position = reverse ? split.length - 1 - i : i;
        state = step(state, split.offset(before, position, after), position);
      }
    }
  }
}

template <typename F, typename T, typename ScanAttributes>
void scan(const KernelCall& call, const ScanAttributes& attributes, T identity) {
  const Reader<T> x(call.input().to(call.output().dtype()));
  const Writer<T> y(call.output());
  const AxisSplit split(call.output().dims(), attributes.flatten ? 0 : attributes.axis);
  walk_lines(split, attributes.reverse, identity, [&](T so_far, int64_t offset, int64_t /*position*/) {
    const T next = F::apply(so_far, x[offset]);
    y[offset] = attributes.exclusive ? so_far : next;
    return next;
  });
}

void scan_extremes(const KernelCall& call, int64_t axis, bool largest) {
  visit_wide(call.input().dtype(), [&]<typename T>(std::type_identity<T>) {
    const Reader<T> x(call.input());
    const Writer<T> values(call.output(0));
    auto* const indices = call.output(1).data<int64_t>();
    const AxisSplit split(call.input().dims(), axis);
    walk_lines(split, false, int64_t{0}, [&](int64_t best, int64_t offset, int64_t position) {
      const T held = x[offset - (position - best) * split.inner];
      const bool holds = beats(held, x[offset], largest);
      values[offset] = holds ? held : x[offset];
      indices[offset] = holds ? best : position;
      return indices[offset];
    });
  });
}

}  // namespace

void cumsum_plain(const KernelCall& call, const CumsumAttributes& attributes) {
  visit_wide(call.input().dtype(),
             [&]<typename T>(std::type_identity<T>) { scan<formulas::Add>(call, attributes, T{0}); });
}

void cumprod_plain(const KernelCall& call, const CumprodAttributes& attributes) {
  visit_wide(call.input().dtype(),
             [&]<typename T>(std::type_identity<T>) { scan<formulas::Mul>(call, attributes, T{1}); });
}

void logcumsumexp_plain(const KernelCall& call, const LogcumsumexpAttributes& attributes) {
  scan<formulas::LogAddExp>(call, attributes, -std::numeric_limits<double>::infinity());
}

void linear_scan_plain(const KernelCall& call, const LinearScanAttributes& attributes) {
  const Reader<double> factor(call.input(0));
  const Reader<double> term(call.input(1));
  const Writer<double> y(call.output());
  const AxisSplit split(call.output().dims(), attributes.axis);
  const int64_t first = attributes.reverse ? split.length - 1 : 0;
  walk_lines(split, attributes.reverse, 0.0, [&](double previous, int64_t offset, int64_t position) {
    y[offset] = position == first ? term[offset] : factor[offset] * previous + term[offset];
    return y[offset];
  });
}

void cummax_plain(const KernelCall& call, const CummaxAttributes& attributes) {
  scan_extremes(call, attributes.axis, true);
}

void cummin_plain(const KernelCall& call, const CumminAttributes& attributes) {
  scan_extremes(call, attributes.axis, false);
}

}  // namespace lockstep::ops
