#include "ops/plain.h"

#include <algorithm>
#include <numeric>

#include "ops/elementwise/formulas.h"
#include "ops/reduction/extremes.h"
#include "ops/reduction/rules.h"

namespace lockstep::ops {
namespace {

/// `x` with the elements that reduce to one result next to each other.
Tensor with_axes_last(const Tensor& x, const std::vector<int64_t>& axes) {
  const std::vector<int64_t> reduced = normalize_axes(axes, x.rank());
  std::vector<int64_t> order = axis_range(0, x.rank());
  std::stable_partition(order.begin(), order.end(),
                        [&](int64_t axis) { return std::find(reduced.begin(), reduced.end(), axis) == reduced.end(); });
  return permuted_copy(x, order);
}

/// Gives each result as `reduce_row(first, end)` of its elements.
template <typename T, typename ReduceRow>
void reduce_rows(const KernelCall& call, const std::vector<int64_t>& axes, ReduceRow reduce_row) {
  const Reader<T> x(with_axes_last(call.input(), axes));
  const Writer<std::invoke_result_t<ReduceRow, const T*, const T*>> y(call.output());
  const int64_t rows = call.output().count();
  const int64_t length = call.input().count() / rows;
  for (int64_t row = 0; row < rows; ++row) y[row] = reduce_row(x.data() + row * length, x.data() + (row + 1) * length);
}

template <typename F, typename T>
void fold(const KernelCall& call, const std::vector<int64_t>& axes, T identity) {
  reduce_rows<T>(call, axes, [&](const T* first, const T* end) {
    return std::accumulate(first, end, identity, F::template apply<T>);
  });
}

void find_extreme(const KernelCall& call, int64_t axis, bool largest, bool last) {
  visit_wide(call.input().dtype(), [&]<typename T>(std::type_identity<T>) {
    reduce_rows<T>(call, {axis}, [&](const T* first, const T* end) -> int64_t {
      const T* best = first;
      for (const T* next = first + 1; next != end; ++next) {
        if (last ? !beats(*best, *next, largest) : beats(*next, *best, largest)) best = next;
      }
      return best - first;
    });
  });
}

}  // namespace

void sum_plain(const KernelCall& call, const SumAttributes& attributes) {
  visit_wide(call.input().dtype(),
             [&]<typename T>(std::type_identity<T>) { fold<formulas::Add>(call, attributes.axes, T{0}); });
}

void mean_plain(const KernelCall& call, const MeanAttributes& attributes) {
  reduce_rows<double>(call, attributes.axes, [](const double* first, const double* end) {
    return std::accumulate(first, end, 0.0) / static_cast<double>(end - first);
  });
}

void prod_plain(const KernelCall& call, const ProdAttributes& attributes) {
  visit_wide(call.input().dtype(),
             [&]<typename T>(std::type_identity<T>) { fold<formulas::Mul>(call, attributes.axes, T{1}); });
}

void max_plain(const KernelCall& call, const MaxAttributes& attributes) {
  visit_wide(call.input().dtype(), [&]<typename T>(std::type_identity<T>) {
    fold<formulas::Maximum>(call, attributes.axes, empty_extreme<T>(call.input().dtype(), true));
  });
}

void min_plain(const KernelCall& call, const MinAttributes& attributes) {
  visit_wide(call.input().dtype(), [&]<typename T>(std::type_identity<T>) {
    fold<formulas::Minimum>(call, attributes.axes, empty_extreme<T>(call.input().dtype(), false));
  });
}

void arg_max_plain(const KernelCall& call, const ArgMaxAttributes& attributes) {
  find_extreme(call, attributes.axis, true, attributes.last);
}

void arg_min_plain(const KernelCall& call, const ArgMinAttributes& attributes) {
  find_extreme(call, attributes.axis, false, attributes.last);
}

}  // namespace lockstep::ops
