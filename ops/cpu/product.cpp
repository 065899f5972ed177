#include "ops/cpu/product.h"

#include "core/files/mapped_file.h"

namespace lockstep::cpu {
namespace {

/// Two blocks of panels, the current and the next, fit in a second cache of 512 KB with room for the rows.
constexpr int64_t kBlockFloats = 40 << 10;
/// The rows of a block are read once for each block of columns, and should come from the last cache.
constexpr int64_t kMostBlockRows = 256;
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

ProductPlan::ProductPlan(const Request& request, int64_t products, int64_t rows, const Panels& panels)
    : threads_(request.threads), vectors_(request.vectors), products_(products), rows_(rows), panels_(panels) {
  const int64_t strips = divide_up(rows, vectors_->tile_rows);
  const int64_t wanted =
      threads_.tasks_for(products * strips * vectors_->tile_rows * panels.floats() / kProductsPerOperation);
  column_blocks_ = divide_up(panels.count(), std::max<int64_t>(kBlockFloats / panels.stride(), 1));
  row_blocks_ = column_blocks_ > 1 ? divide_up(rows, kMostBlockRows) : 1;

  // Threads that keep to their own rows read what they wrote in the last op, but each reads all the weights.
  const bool by_rows = rows * (panels.depth + panels.columns) > panels.depth * panels.columns;
  if (by_rows && wanted >= threads_.count() * products)
    row_blocks_ = std::min(round_up(row_blocks_, threads_.count()), strips);
  const auto enough = [&](int64_t other_blocks, int64_t limit, int64_t& blocks) {
    blocks = std::clamp(divide_up(wanted, products * other_blocks), blocks, limit);
  };
  if (rows >= panels.columns) enough(column_blocks_, strips, row_blocks_);
  enough(row_blocks_, panels.count(), column_blocks_);
  enough(column_blocks_, strips, row_blocks_);
  most_tasks_ = wanted < threads_.count() ? wanted : 8 * wanted;
}

void ProductPlan::run_block(const Product& product, int64_t block) const {
  const int64_t height = vectors_->tile_rows;
  const Range strips = Range{0, divide_up(rows_, height)}.part(block / column_blocks_, row_blocks_);
  const Range all_panels = {0, panels_.count()};
  const Range own = all_panels.part(block % column_blocks_, column_blocks_);
  std::span<const float> upcoming;
  if (column_blocks_ > 1) {
    const Range next = all_panels.part((block + 1) % column_blocks_, column_blocks_);
    upcoming = {product.b + next.begin * panels_.stride(), product.b + next.end * panels_.stride()};
  }
  vectors_->multiply(product, {strips.begin * height, std::min(strips.end * height, rows_)},
                     {own.begin * panels_.width, std::min(own.end * panels_.width, panels_.columns)}, upcoming);
}

Epilogue epilogue_of(const KernelCall& call, const ops::Activation& activation) {
  return {floats_of(call.input(ops::kScale)), floats_of(call.input(ops::kBias)), floats_of(call.input(ops::kResidual)),
          activation};
}

}  // namespace lockstep::cpu
