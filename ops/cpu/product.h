#pragma once

#include <memory>

#include "ops/cpu/kernels.h"

// What the kernels that multiply matrices share.
namespace lockstep::cpu {

/// The layout of a packed right operand: panels of `width` columns, each row-major.
struct Panels {
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t width = 0;

  int64_t count() const { return divide_up(columns, width); }
  int64_t stride() const { return depth * width; }
  int64_t floats() const { return count() * stride(); }
  Range columns_of(int64_t panel) const { return Range{0, columns}.block(panel, width); }
};

/// A matrix in memory, one of whose strides is 1.
struct Matrix {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// Packs one panel of `b` into its place in `packed`.
void pack_panel(const VectorKernels& vectors, const Matrix& b, const Panels& panels, int64_t panel, float* packed);

/// A node's weight in a kernel's own layout. A constant is packed once for all plans; any other is packed into
/// scratch memory in each run.
class PackedWeight {
 public:
  using Pack = std::function<void(const float* weight, float* packed)>;

  /// `recipe` names the layout, with all that it depends on beside the weight.
  PackedWeight(const Request& request, size_t input, const std::string& recipe, int64_t floats, Pack pack,
               ScratchLayout& layout);

  const float* in(const KernelCall& call) const;

 private:
  size_t input_;
  std::shared_ptr<const std::shared_ptr<float>> constant_;
  Pack pack_;
  ScratchArray<float> scratch_;
};

/// Cuts products of one size into blocks whose panels fit in the second cache, and enough of them for all threads.
class ProductPlan {
 public:
  ProductPlan(const Request& request, int64_t products, int64_t rows, const Panels& panels);

  /// `product_of(i)` describes product i.
  template <typename ProductOf>
  void run(const ProductOf& product_of) const {
    const int64_t blocks = row_blocks_ * column_blocks_;
    const int64_t tasks = std::min(products_ * blocks, most_tasks_);
    threads_.run(tasks, [&](int64_t task, int /*thread*/) {
      const Range items = Range{0, products_ * blocks}.part(task, tasks);
      for (int64_t item = items.begin; item < items.end; ++item) run_block(product_of(item / blocks), item % blocks);
    });
  }

 private:
  void run_block(const Product& product, int64_t block) const;

  Threads threads_;
  const VectorKernels* vectors_;
  int64_t products_;
  int64_t rows_;
  Panels panels_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  int64_t most_tasks_ = 1;
};

/// What follows the product of a `fused_conv` or `fused_linear`.
Epilogue epilogue_of(const KernelCall& call, const ops::Activation& activation);

}  // namespace lockstep::cpu
