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

/// Packs `count` dense matrices, one after the other. Where `transposed`, each is [columns, depth].
PackedWeight::Pack packer_of(const Request& request, const Panels& panels, int64_t count, bool transposed);

/// What a kernel asks of the rows of its blocks.
struct BlockRows {
  /// They are whole tiles of this many, but for the last. 0 for those of the vector kernels.
  int64_t tile_rows = 0;
  /// Rounded up to whole tiles. 0 for any number.
  int64_t most_rows = 0;
  /// The products read and write the same rows, as groups of channels do. So each block of rows runs them all in turn.
  bool shared_by_products = false;
};

/// Shares products of one size among the threads. Each product is a grid with a cell for a thread, and each cell is cut
/// into a few blocks, which a thread that is done early can take over.
class ProductPlan {
 public:
  struct Block {
    int64_t product = 0;
    Range rows;
    Range columns;
    /// The first column of the block after it.
    int64_t next_column = 0;
  };

  ProductPlan(const Request& request, int64_t products, int64_t rows, const Panels& panels,
              const BlockRows& block_rows = {});

  /// Calls `body(block, thread)` for every block.
  template <typename Body>
  void for_each_block(const Body& body) const {
    const int64_t blocks = products_ * cells_.count() * blocks_.count();
    const int64_t tasks = std::min(blocks, most_tasks_);
    threads_.run(tasks, [&](int64_t task, int thread) {
      const Range items = Range{0, blocks}.part(task, tasks);
      for (int64_t item = items.begin; item < items.end; ++item) {
        const Block block = block_at(item);
        if (block.rows.size() > 0 && block.columns.size() > 0) body(block, thread);
      }
    });
  }

  /// `product_of(i)` describes product i.
  template <typename ProductOf>
  void run(const ProductOf& product_of) const {
    for_each_block([&](const Block& block, int /*thread*/) { multiply(product_of(block.product), block); });
  }

  void multiply(const Product& product, const Block& block) const;

 private:
  struct Grid {
    int64_t down = 1;
    int64_t across = 1;

    int64_t count() const { return down * across; }
  };

  Grid fastest_grid(int64_t threads) const;
  Block block_at(int64_t item) const;

  Threads threads_;
  const VectorKernels* vectors_;
  int64_t products_;
  int64_t rows_;
  int64_t tile_rows_;
  int64_t strips_;
  bool products_innermost_;
  Panels panels_;
  /// Of a product, and of a cell.
  Grid cells_;
  Grid blocks_;
  int64_t most_tasks_ = 1;
};

/// What follows the product of a fused op, whose scale, bias and residual come after its `weight`.
Epilogue epilogue_of(const KernelCall& call, const ops::Activation& activation, size_t weight = ops::kWeight);

}  // namespace lockstep::cpu
