#include "ops/product/plain.h"

#include <numeric>
#include <utility>

#include "ops/plain.h"
#include "ops/product/rules.h"

namespace lockstep::ops {
namespace {

Tensor with_last_axes_swapped(const Tensor& tensor) {
  std::vector<int64_t> order = axis_range(0, tensor.rank());
  std::swap(order[order.size() - 2], order.back());
  return permuted_copy(tensor, order);
}

Dims batch_of(const Tensor& tensor) { return {tensor.dims().begin(), tensor.dims().end() - 2}; }

}  // namespace

void matmul_plain(const KernelCall& call, const MatmulAttributes& attributes) {
  const Tensor left = attributes.transpose_a ? with_last_axes_swapped(call.input(0)) : call.input(0);
  const Tensor right = attributes.transpose_b ? with_last_axes_swapped(call.input(1)) : call.input(1);
  const int64_t rows = left.dim(-2);
  const int64_t depth = left.dim(-1);
  const int64_t columns = right.dim(-1);
  const Dims batch = batch_of(call.output());
  const Dims left_strides = broadcast_strides(batch_of(left), batch);
  const Dims right_strides = broadcast_strides(batch_of(right), batch);
  visit_accumulator(left.dtype(), [&]<typename T>(std::type_identity<T>) {
    const Reader<T> a(left);
    const Reader<T> b(right);
    const Writer<T> y(call.output());
    Dims index(batch.size(), 0);
    const auto matrix_at = [&](const Dims& strides) {
      return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    };
    T* result = y.data();
    do {
      multiply_add<T>({a.data() + matrix_at(left_strides) * rows * depth, rows, depth, depth, 1},
                      b.data() + matrix_at(right_strides) * depth * columns, result, columns);
      result += rows * columns;
    } while (next_index(index, batch));
  });
}

}  // namespace lockstep::ops
