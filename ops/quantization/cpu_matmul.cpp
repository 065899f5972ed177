#include <numeric>

#include "ops/plain.h"
#include "ops/quantization/cpu_product.h"

namespace lockstep::cpu {

Kernel integer_matmul_kernel(const Request& request) {
  const Node& node = request.node;
  const bool transposed = node.is("integer_matmul") ? ops::IntegerMatmulAttributes::of(node).transpose_b
                                                    : ops::FusedIntegerMatmulAttributes::of(node).transpose_b;
  const auto batch_of = [](Value matrices) { return to_dims({matrices.shape().begin(), matrices.shape().end() - 2}); };
  const int64_t depth = node.input().size(-1).integer();
  const int64_t columns = node.output().size(-1).integer();
  const int64_t count = element_count(node.input().dims());
  IntegerProduct product = {.run_length = depth,
                            .columns = columns,
                            .y_stride = columns,
                            .column_stride = transposed ? depth : 1,
                            .weight_layout = transposed ? "rows" : "columns"};
  for (int64_t k = 0; k < depth; ++k) product.weight_places.push_back(transposed ? k : k * columns);

  const bool is_one_product = element_count(batch_of(node.input(1))) == 1;
  const int64_t rows = is_one_product ? count / depth : node.input().size(-2).integer();
  for (int64_t row = 0; row < rows; ++row) product.starts.push_back(row * depth);
  const Dims batch = batch_of(node.output());
  Dims place(batch.size());
  const auto matrix_of = [&](Value operand) {
    return std::inner_product(place.begin(), place.end(), ops::broadcast_strides(batch_of(operand), batch).begin(),
                              int64_t{0});
  };
  do {
    product.parts.push_back({.x = matrix_of(node.input(0)) * rows * depth,
                             .y = std::ssize(product.parts) * rows * columns,
                             .matrix = matrix_of(node.input(1))});
  } while (!is_one_product && ops::next_index(place, batch));

  // The last row's last quad may reach beyond the operand.
  if (request.dtype() == DType::I8 || depth % kQuad != 0) {
    product.staged_bytes = count + kQuad;
    product.stage = [count, threads = request.threads](const KernelCall& call, uint8_t* staged) {
      threads.split(count, 1, [&](Range part, int /*thread*/) {
        copy_unsigned(call, part.begin, part.size(), staged + part.begin);
      });
    };
  }
  return integer_product_kernel(request, std::move(product));
}

}  // namespace lockstep::cpu
