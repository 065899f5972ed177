// Winograd's F(2x2, 3x3) takes 16 multiplications where the direct way takes 36. Its transforms only add and halve,
// and mix no input into a result whose window lacks it, so it rounds about as much as the direct way. Larger tiles
// would save more, and round several times worse.
#include <array>
#include <atomic>
#include <limits>
#include <tuple>

#include "core/system/machine.h"
#include "ops/convolution/cpu.h"
#include "ops/cpu/product.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kPositions = 16;
/// The output channels that are taken at once.
constexpr int64_t kColumnBlock = 64;
constexpr int64_t kMostTiles = 60;
/// With fewer channels the transforms outweigh the saving, and with fewer tiles the larger weights do.
constexpr int64_t kFewestChannels = 32;
constexpr int64_t kFewestTiles = 24;

/// Packs by block of columns, and within that by position, which is the order in which a task reads.
struct WeightPacker {
  Threads threads;
  const VectorKernels* vectors;
  Panels panels;

  int64_t panels_per_block() const { return kColumnBlock / panels.width; }
  int64_t block_floats() const { return panels.depth * kColumnBlock; }

  void operator()(const float* weight, float* packed) const {
    threads.split(panels.count(), kPositions * panels.stride(), [&](Range items, int /*thread*/) {
      std::vector<float> taps(9 * panels.stride());
      for (int64_t panel = items.begin; panel < items.end; ++panel) {
        const Range outputs = panels.columns_of(panel);
        const int64_t depth = 9 * panels.depth;
        pack_panel(*vectors, {weight + outputs.begin * depth, 1, depth}, {depth, outputs.size(), panels.width}, 0,
                   taps.data());
        float* const target = packed + panel / panels_per_block() * kPositions * block_floats() +
                              panel % panels_per_block() * panels.stride();
        vectors->winograd_weights(taps.data(), panels.depth, target, block_floats());
      }
    });
  }
};

class Winograd {
 public:
  Winograd(const Request& request, const FusedConv& conv)
      : threads_(request.threads),
        vectors_(request.vectors),
        conv_(conv),
        inputs_(conv.geometry.input_channels),
        outputs_(conv.geometry.output_channels),
        across_(divide_up(conv.geometry.axes[2].output, 2)),
        down_(divide_up(conv.geometry.axes[1].output, 2)),
        tiles_(conv.geometry.batch * down_ * across_),
        column_blocks_(divide_up(outputs_, kColumnBlock)),
        packer_{threads_, vectors_, {inputs_, outputs_, vectors_->panel_width}},
        weight_(request, ops::kWeight, "winograd", column_blocks_ * kPositions * packer_.block_floats(), packer_,
                layout_),
        zeros_(inputs_) {
    share_among_threads();
    const int64_t most_tiles = divide_up(strips(), tile_blocks_) * vectors_->tile_rows;
    // The extra cache line keeps the sixteen streams out of each other's sets.
    input_stride_ = most_tiles * inputs_ + kCacheLine / sizeof(float);
    output_stride_ = most_tiles * kColumnBlock + kCacheLine / sizeof(float);
    transformed_ = layout_.add<float>(kPositions * input_stride_, threads_.count());
    products_ = layout_.add<float>(kPositions * output_stride_, threads_.count());
  }

  int64_t scratch_bytes() const { return layout_.bytes(); }

  /// False where a sum is not finite.
  bool run(const KernelCall& call) const {
    const float* weights = weight_.in(call);
    std::atomic<bool> finite = true;
    threads_.run(tile_blocks_ * column_parts_, [&](int64_t task, int thread) {
      const Range own = Range{0, strips()}.part(task / column_parts_, tile_blocks_);
      const Range tiles = {own.begin * vectors_->tile_rows, std::min(own.end * vectors_->tile_rows, tiles_)};
      transform_inputs(call, tiles, transformed_.in(call, thread));
      const Range blocks = Range{0, column_blocks_}.part(task % column_parts_, column_parts_);
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        multiply(transformed_.in(call, thread), tiles.size(), weights, block, products_.in(call, thread));
        if (!transform_outputs(call, tiles, block, products_.in(call, thread))) finite = false;
      }
    });
    return finite;
  }

 private:
  struct Corner {
    int64_t entry;
    int64_t row;
    int64_t column;
  };

  /// A task transforms its tiles, and multiplies them by its share of the weights. Few tiles leave it waiting for the
  /// weights, and few columns have the same tiles transformed again by others.
  void share_among_threads() {
    constexpr int64_t kTilesPerFetch = 6;
    constexpr int64_t kColumnsPerTransform = 16;
    const int64_t tile_bytes = kPositions * (inputs_ + kColumnBlock) * static_cast<int64_t>(sizeof(float));
    const bool weights_fit =
        kPositions * inputs_ * outputs_ * static_cast<int64_t>(sizeof(float)) <= l2_cache_bytes() / 2;
    const int64_t most_tiles =
        weights_fit ? std::clamp(l2_cache_bytes() / 4 / tile_bytes, kFewestTiles, kMostTiles) : kMostTiles;
    const int64_t fewest_blocks = divide_up(strips(), most_tiles / vectors_->tile_rows);
    const int64_t threads = threads_.count();
    int64_t best = std::numeric_limits<int64_t>::max();
    for (int64_t parts = 1; parts <= std::min(column_blocks_, threads); ++parts) {
      for (int64_t blocks = fewest_blocks; blocks < fewest_blocks + threads && blocks <= strips(); ++blocks) {
        // A thread's share is contiguous, and blocks differ by a strip at most, so their mean size is what counts.
        const int64_t time = divide_up(blocks * parts, threads) * (divide_up(tiles_, blocks) + kTilesPerFetch) *
                             (divide_up(column_blocks_, parts) * kColumnBlock + kColumnsPerTransform);
        if (time < best) std::tie(best, tile_blocks_, column_parts_) = std::tuple(time, blocks, parts);
      }
    }
  }

  int64_t strips() const { return divide_up(tiles_, vectors_->tile_rows); }
  Corner corner_of(int64_t tile) const {
    return {tile / (down_ * across_), tile / across_ % down_ * 2, tile % across_ * 2};
  }
  Range columns_of(int64_t block) const { return Range{0, outputs_}.block(block, kColumnBlock); }

  void transform_inputs(const KernelCall& call, Range tiles, float* transformed) const {
    const auto& [deep, high, wide] = conv_.geometry.axes;
    const float* x = call.input().data<float>();
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, transformed += inputs_) {
      const Corner corner = corner_of(tile);
      std::array<const float*, kPositions> pixels;
      for (int64_t i = 0; i < kPositions; ++i) {
        const int64_t h = corner.row + i / 4 - high.before;
        const int64_t w = corner.column + i % 4 - wide.before;
        const bool inside = h >= 0 && h < high.input && w >= 0 && w < wide.input;
        pixels[i] = inside ? x + ((corner.entry * high.input + h) * wide.input + w) * inputs_ : zeros_.data();
      }
      vectors_->winograd_input(pixels.data(), inputs_, transformed, input_stride_);
    }
  }

  void multiply(const float* transformed, int64_t tiles, const float* weights, int64_t block, float* products) const {
    const int64_t size = packer_.block_floats();
    for (int64_t position = 0; position < kPositions; ++position) {
      const int64_t index = block * kPositions + position;
      const Rows rows = {.data = transformed + position * input_stride_, .stride = inputs_, .run_length = inputs_};
      const Product product = {rows, weights + index * size, packer_.panels.stride(),
                               products + position * output_stride_, kColumnBlock};
      const float* upcoming = weights + (index + 1) % (column_blocks_ * kPositions) * size;
      vectors_->multiply(product, {0, tiles}, {0, round_up(columns_of(block).size(), vectors_->lanes)}, upcoming);
    }
  }

  bool transform_outputs(const KernelCall& call, Range tiles, int64_t block, const float* products) const {
    const auto& [deep, high, wide] = conv_.geometry.axes;
    const Range columns = columns_of(block);
    const Epilogue epilogue = epilogue_of(call, conv_.activation).from(columns.begin, columns.begin);
    bool finite = true;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, products += kColumnBlock) {
      const Corner corner = corner_of(tile);
      std::array<int64_t, 4> offsets;
      for (int64_t i = 0; i < 4; ++i) {
        const int64_t h = corner.row + i / 2;
        const int64_t w = corner.column + i % 2;
        offsets[i] =
            h < high.output && w < wide.output ? ((corner.entry * high.output + h) * wide.output + w) * outputs_ : -1;
      }
      finite &= vectors_->winograd_output(products, output_stride_, columns.size(),
                                          call.output().data<float>() + columns.begin, offsets.data(), epilogue);
    }
    return finite;
  }

  Threads threads_;
  const VectorKernels* vectors_;
  FusedConv conv_;
  int64_t inputs_;
  int64_t outputs_;
  /// The tiles of 2x2 results along each axis of an image, and in all.
  int64_t across_;
  int64_t down_;
  int64_t tiles_;
  int64_t column_blocks_;
  ScratchLayout layout_;
  WeightPacker packer_;
  PackedWeight weight_;
  std::vector<float> zeros_;
  int64_t tile_blocks_ = 1;
  int64_t column_parts_ = 1;
  int64_t input_stride_ = 0;
  int64_t output_stride_ = 0;
  ScratchArray<float> transformed_;
  ScratchArray<float> products_;
};

bool suits_winograd(const ops::ConvGeometry& geometry, int64_t lanes) {
  const auto& [deep, high, wide] = geometry.axes;
  const auto is_dense_3 = [](const ops::WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const int64_t last_columns = (geometry.output_channels - 1) % kColumnBlock + 1;
  return geometry.rank == 2 && geometry.groups == 1 && is_dense_3(high) && is_dense_3(wide) && last_columns >= lanes &&
         std::min(geometry.input_channels, geometry.output_channels) >= kFewestChannels &&
         geometry.batch * (high.output / 2) * (wide.output / 2) >= kFewestTiles;
}

}  // namespace

Kernel winograd_conv(const Request& request, const FusedConv& conv) {
  if (!suits_winograd(conv.geometry, request.vectors->lanes)) return {};
  const auto winograd = std::make_shared<const Winograd>(request, conv);
  const auto run = [winograd, conv, &device = request.device, threads = request.threads,
                    vectors = request.vectors](const KernelCall& call) {
    if (winograd->run(call)) return;
    // The transforms subtract infinities, and so give NaN where the direct sum is infinite.
    WeightCache weights;
    WeightMemory memory;
    const Kernel direct = direct_conv({call.node(), {true}, weights, memory, device, threads, vectors}, conv);
    direct.run({call.node(), call.inputs(), call.outputs(), allocate_host(direct.scratch_bytes).get()});
  };
  return {run, winograd->scratch_bytes(), "winograd"};
}

}  // namespace lockstep::cpu
