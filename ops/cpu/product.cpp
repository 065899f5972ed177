#include "ops/cpu/product.h"

#include "core/files/mapped_file.h"

namespace lockstep::cpu {
namespace {

/// Blocks are cut to whole tiles, which are at most this wide.
constexpr int64_t kTileColumns = 64;
constexpr int64_t kBlocksPerCell = 4;
/// A block with fewer rows would spend too long on fetching its weights.
constexpr int64_t kFewestRows = 96;
/// How many multiplications of vectors take as long as a float takes to come from beyond the L2 cache, given that most
/// of that time is hidden.
constexpr double kFetchCost = 0.25;
/// The multiplications that take as long as one simple operation on an element.
constexpr int64_t kProductsPerOperation = 8;

}  // namespace

void pack_panel(const VectorKernels& vectors, const Matrix& b, const Panels& panels, int64_t panel, float* packed) {
  const Range columns = panels.columns_of(panel);
  const float* source = b.data + columns.begin * b.column_stride;
  float* const target = packed + panel * panels.stride();
  if (columns.size() < panels.width) std::fill_n(target, panels.stride(), 0.0F);
  if (b.column_stride != 1) {
    return vectors.transpose(source, b.column_stride, target, panels.width, columns.size(), panels.depth);
  }
  for (int64_t k = 0; k < panels.depth; ++k)
    std::copy_n(source + k * b.row_stride, columns.size(), target + k * panels.width);
}

PackedWeight::PackedWeight(const Request& request, size_t input, const std::string& recipe, int64_t floats, Pack pack,
                           ScratchLayout& layout)
    : input_(input), pack_(std::move(pack)) {
  const Tensor& weight = request.node.input(input).constant();
  if (!weight) {
    scratch_ = layout.add<float>(floats);
    return;
  }
  constant_ = request.weights.get<std::shared_ptr<float>>({weight}, "cpu " + recipe, [&] {
    std::shared_ptr<float> packed = request.memory.allocate(floats);
    pack_(weight.data<float>(), packed.get());
    release_pages(weight);
    return packed;
  });
}

const float* PackedWeight::in(const KernelCall& call) const {
  if (constant_) return constant_->get();
  pack_(call.input(input_).data<float>(), scratch_.in(call));
  return scratch_.in(call);
}

PackedWeight::Pack packer_of(const Request& request, const Panels& panels, int64_t count, bool transposed) {
  return [=, threads = request.threads, vectors = request.vectors](const float* b, float* packed) {
    threads.split(count * panels.count(), panels.stride(), [&](Range items, int /*thread*/) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t index = item / panels.count();
        const float* const first = b + index * panels.depth * panels.columns;
        pack_panel(*vectors, transposed ? Matrix{first, 1, panels.depth} : Matrix{first, panels.columns, 1}, panels,
                   item % panels.count(), packed + index * panels.floats());
      }
    });
  };
}

ProductPlan::ProductPlan(const Request& request, int64_t products, int64_t rows, const Panels& panels,
                         const BlockRows& block_rows)
    : threads_(request.threads),
      vectors_(request.vectors),
      products_(products),
      rows_(rows),
      tile_rows_(block_rows.tile_rows > 0 ? block_rows.tile_rows : vectors_->tile_rows),
      strips_(divide_up(rows, tile_rows_)),
      products_innermost_(block_rows.shared_by_products),
      panels_(panels) {
  most_tasks_ = threads_.tasks_for(products * strips_ * tile_rows_ * panels.floats() / kProductsPerOperation);
  const int64_t threads = std::min<int64_t>(most_tasks_, threads_.count());
  cells_ = fastest_grid(threads);

  const int64_t strips = divide_up(strips_, cells_.down);
  const int64_t wanted = threads == 1 ? 1 : std::min(kBlocksPerCell, most_tasks_ / (products * cells_.count()));
  blocks_.down = std::max<int64_t>(std::min(wanted, strips * tile_rows_ / kFewestRows), 1);
  if (block_rows.most_rows > 0) {
    // Such a kernel works on its rows first, which each block across would have to do again.
    blocks_.down = std::max(blocks_.down, divide_up(strips, divide_up(block_rows.most_rows, tile_rows_)));
    return;
  }
  blocks_.across = std::max<int64_t>(std::min(wanted / blocks_.down, panels.columns / cells_.across / kTileColumns), 1);
}

ProductPlan::Grid ProductPlan::fastest_grid(int64_t threads) const {
  const auto time_of = [&](const Grid& grid) {
    const auto rows = static_cast<double>(std::min(divide_up(strips_, grid.down) * tile_rows_, rows_));
    const auto columns = static_cast<double>(divide_up(panels_.count(), grid.across) * panels_.width);
    // Threads that keep to their own rows read what they wrote in the last op.
    const double fetched = columns + (grid.across > 1 ? 2 * rows : 0);
    return static_cast<double>(divide_up(products_ * grid.count(), threads)) *
           (rows * columns / static_cast<double>(vectors_->lanes) + kFetchCost * fetched);
  };
  Grid best;
  for (int64_t across = 1; across <= std::min(threads, panels_.count()); ++across) {
    for (int64_t down = 1; down <= std::min(threads / across, strips_); ++down) {
      if (time_of({down, across}) < time_of(best)) best = {down, across};
    }
  }
  return best;
}

ProductPlan::Block ProductPlan::block_at(int64_t item) const {
  const int64_t per_product = blocks_.count() * cells_.count();
  const int64_t within = products_innermost_ ? item / products_ : item % per_product;
  const int64_t block = within % blocks_.count();
  const int64_t cell = within / blocks_.count();
  const Range strips =
      Range{0, strips_}.part(cell / cells_.across, cells_.down).part(block / blocks_.across, blocks_.down);
  const Range panels = Range{0, panels_.count()}.part(cell % cells_.across, cells_.across);
  const Range all = {panels.begin * panels_.width, std::min(panels.end * panels_.width, panels_.columns)};
  const Range tiles = Range{0, divide_up(all.size(), kTileColumns)}.part(block % blocks_.across, blocks_.across);
  const Range columns = {all.begin + tiles.begin * kTileColumns,
                         std::min(all.begin + tiles.end * kTileColumns, all.end)};
  return {.product = products_innermost_ ? item % products_ : item / per_product,
          .rows = {strips.begin * tile_rows_, std::min(strips.end * tile_rows_, rows_)},
          .columns = columns,
          .next_column = columns.end < all.end ? columns.end : all.begin};
}

void ProductPlan::multiply(const Product& product, const Block& block) const {
  vectors_->multiply(product, block.rows, block.columns,
                     product.b + block.next_column / panels_.width * product.panel_stride);
}

Epilogue epilogue_of(const KernelCall& call, const ops::Activation& activation, size_t weight) {
  return {floats_of(call.input(weight + 1)), floats_of(call.input(weight + 2)), floats_of(call.input(weight + 3)),
          activation};
}

}  // namespace lockstep::cpu
