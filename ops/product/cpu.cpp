#include <numeric>
#include <optional>

#include "ops/build.h"
#include "ops/cpu/bfloat16_product.h"
#include "ops/cpu/eigen_product.h"
#include "ops/cpu/onednn.h"
#include "ops/cpu/product.h"
#include "ops/plain.h"
#include "ops/product/ops.h"

namespace lockstep::cpu {
namespace {

/// A `matmul` or `fused_linear` as a list of products of one size.
struct Batch {
  ProductSizes sizes;
  bool transpose_a = false;
  bool transpose_b = false;
  /// Which matrix of each operand each product takes.
  Dims a_index;
  Dims b_index;
  int64_t b_count = 1;

  Batch(const Node& node, bool transposes_a, bool transposes_b) : transpose_a(transposes_a), transpose_b(transposes_b) {
    const auto leading = [](const Dims& dims) { return Dims(dims.begin(), dims.end() - 2); };
    const Dims a = node.input(0).dims();
    const Dims y = node.output().dims();
    sizes = {y[y.size() - 2], y.back(), a[a.size() - (transpose_a ? 2 : 1)]};
    b_count = element_count(leading(node.input(1).dims()));
    Dims batch = leading(y);
    if (b_count == 1 && !transpose_a) {
      sizes.rows *= element_count(batch);
      a_index = b_index = {0};
      return;
    }
    const Dims a_strides = ops::broadcast_strides(leading(a), batch);
    const Dims b_strides = ops::broadcast_strides(leading(node.input(1).dims()), batch);
    Dims place(batch.size());
    do {
      a_index.push_back(std::inner_product(place.begin(), place.end(), a_strides.begin(), int64_t{0}));
      b_index.push_back(std::inner_product(place.begin(), place.end(), b_strides.begin(), int64_t{0}));
    } while (ops::next_index(place, batch));
  }

  int64_t count() const { return std::ssize(a_index); }
  int64_t a_offset(int64_t product) const { return a_index[product] * sizes.rows * sizes.depth; }
  int64_t b_stride() const { return transpose_b ? sizes.depth : sizes.columns; }
};

Kernel packed_product(const Request& request, const Batch& batch, std::optional<ops::Activation> fused) {
  const Panels panels = {batch.sizes.depth, batch.sizes.columns, request.vectors->panel_width};
  ScratchLayout layout;
  const PackedWeight weight(request, 1, format_text("panels {}", batch.transpose_b), batch.b_count * panels.floats(),
                            packer_of(request, panels, batch.b_count, batch.transpose_b), layout);
  const ProductPlan plan(request, batch.count(), batch.sizes.rows, panels);
  const auto run = [=](const KernelCall& call) {
    const float* b = weight.in(call);
    const Epilogue epilogue = fused ? epilogue_of(call, *fused) : Epilogue();
    plan.run([&](int64_t i) {
      return Product{.a = {.data = call.input().data<float>() + batch.a_offset(i),
                           .stride = panels.depth,
                           .run_length = panels.depth},
                     .b = b + batch.b_index[i] * panels.floats(),
                     .panel_stride = panels.stride(),
                     .c = call.output().data<float>() + i * batch.sizes.rows * panels.columns,
                     .c_stride = panels.columns,
                     .epilogue = epilogue};
    });
  };
  return {run, layout.bytes(), "packed"};
}

/// Panels are padded to their full width, which a large operand of few columns cannot afford.
bool suits_panels(const Request& request, const Batch& batch) {
  constexpr int64_t kAffordableFloats = 4 << 20;
  const int64_t width = request.vectors->panel_width;
  return 4 * batch.sizes.columns >= width || batch.b_count * batch.sizes.depth * width <= kAffordableFloats;
}

Kernel fused_linear(const Request& request) {
  if (!request.is_vector_float()) return {};
  const auto attributes = ops::FusedLinearAttributes::of(request.node);
  const Batch batch(request.node, false, attributes.transposed);
  return suits_panels(request, batch) ? packed_product(request, batch, ops::Activation::of(attributes)) : Kernel();
}

Kernel matmul(const Request& request) {
  if (!request.is_vector_float()) return {};
  const auto attributes = ops::MatmulAttributes::of(request.node);
  if (attributes.transpose_a) {
    return compose(request, [&](const Values& inputs) {
      return Values{ops::matmul(ops::transposed(inputs[0]), inputs[1], {.transpose_b = attributes.transpose_b})};
    });
  }
  const Batch batch(request.node, false, attributes.transpose_b);
  return suits_panels(request, batch) ? packed_product(request, batch, std::nullopt) : Kernel();
}

template <typename T>
void multiply_with_eigen(const KernelCall& call, const Batch& batch, const Threads& threads) {
  // Blocks of a fixed size, so that the number of threads never changes a sum.
  constexpr int64_t kBlock = 256;
  const auto [rows, columns, depth] = batch.sizes;
  const int64_t across = divide_up(columns, kBlock);
  const int64_t blocks = divide_up(rows, kBlock) * across;
  threads.split(batch.count() * blocks, rows * columns / blocks * depth, [&](Range items, int /*thread*/) {
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t i = item / blocks;
      const Range down = Range{0, rows}.block(item % blocks / across, kBlock);
      const Range along = Range{0, columns}.block(item % across, kBlock);
      const MatrixView<T> a = {call.input(0).data<T>() + batch.a_offset(i), batch.transpose_a ? rows : depth,
                               batch.transpose_a};
      const MatrixView<T> b = {call.input(1).data<T>() + batch.b_index[i] * depth * columns, batch.b_stride(),
                               batch.transpose_b};
      T* const c = call.output().data<T>() + (i * rows + down.begin) * columns + along.begin;
      for (int64_t row = 0; row < down.size(); ++row) std::fill_n(c + row * columns, along.size(), T{0});
      add_product({down.size(), along.size(), depth}, a.from(down.begin, 0), b.from(0, along.begin), c, columns);
    }
  });
}

Kernel eigen_matmul(const Request& request) {
  if (request.dtype() != DType::F32 && request.dtype() != DType::F64) return {};
  const auto attributes = ops::MatmulAttributes::of(request.node);
  const Batch batch(request.node, attributes.transpose_a, attributes.transpose_b);
  const auto multiply = request.dtype() == DType::F32 ? multiply_with_eigen<float> : multiply_with_eigen<double>;
  return {.run = [=, threads = request.threads](const KernelCall& call) { multiply(call, batch, threads); },
          .name = "eigen"};
}

}  // namespace

void add_product_kernels(KernelTable& table) {
  table.add(ops::matmul_op(), {matmul, onednn_kernel, eigen_matmul, in_float32});
  table.add(ops::fused_linear_op(), {fused_linear, bfloat16_product, in_float32, unfused});
}

}  // namespace lockstep::cpu
