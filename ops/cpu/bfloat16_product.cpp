// The instructions for bfloat16 want whole tiles, so each block first copies its rows, padded with zeros. That copy
// also gathers a convolution's patches, and a linear layer is a convolution of one tap.
#include "ops/cpu/bfloat16_product.h"

#include "core/system/machine.h"
#include "ops/cpu/bfloat16_tiles.h"
#include "ops/cpu/product.h"
#include "ops/fused/from_conv.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kColumns = Bfloat16Block::kColumns;
constexpr int64_t kStripColumns = Bfloat16Block::kStripColumns;
constexpr int64_t kFewestRows = 128;
constexpr int64_t kMostRows = 256;

struct Layer {
  ops::ConvGeometry geometry;
  ops::Activation activation;
  /// The weight is [outputs, inputs, taps], and not [inputs, outputs].
  bool outputs_first = true;

  int64_t rows() const { return geometry.batch * geometry.output_places(); }
  int64_t depth() const { return geometry.taps() * geometry.input_channels; }
};

Layer layer_of(const Node& node) {
  if (node.is("fused_conv"))
    return {ops::fused_conv_geometry(node), ops::Activation::of(ops::FusedConvAttributes::of(node))};
  const auto attributes = ops::FusedLinearAttributes::of(node);
  const Dims x = node.input().dims();
  return {{.batch = element_count(x) / x.back(),
           .input_channels = x.back(),
           .output_channels = node.output().dims().back(),
           .channels_last = true},
          ops::Activation::of(attributes),
          attributes.transposed};
}

/// One output's weights, by tap and then by channel.
void copy_filter(const Layer& layer, const uint16_t* weight, int64_t output, uint16_t* y) {
  const int64_t taps = layer.geometry.taps();
  const int64_t step = layer.outputs_first ? taps : layer.geometry.output_channels;
  const uint16_t* first = weight + (layer.outputs_first ? output * layer.depth() : output);
  if (step == 1) {
    std::copy_n(first, layer.depth(), y);
    return;
  }
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t channel = 0; channel < layer.geometry.input_channels; ++channel) *y++ = first[channel * step + tap];
  }
}

/// Gives the end of what it wrote.
uint16_t* copy_patch(const ops::ConvGeometry& geometry, const uint16_t* x, int64_t row, uint16_t* y) {
  const auto& [deep, high, wide] = geometry.axes;
  const int64_t channels = geometry.input_channels;
  const int64_t layer = row / (high.output * wide.output);
  const uint16_t* const image = x + layer / deep.output * geometry.input_places() * channels;
  const auto start = [](const ops::WindowAxis& axis, int64_t output) {
    return output % axis.output * axis.stride - axis.before;
  };
  const int64_t first_d = start(deep, layer);
  const int64_t first_h = start(high, row / wide.output);
  const int64_t first_w = start(wide, row);
  for (int64_t i = 0, d = first_d; i < deep.kernel; ++i, d += deep.dilation) {
    for (int64_t j = 0, h = first_h; j < high.kernel; ++j, h += high.dilation) {
      for (int64_t k = 0, w = first_w; k < wide.kernel; ++k, w += wide.dilation) {
        const bool inside = d >= 0 && d < deep.input && h >= 0 && h < high.input && w >= 0 && w < wide.input;
        y = inside ? std::copy_n(image + ((d * high.input + h) * wide.input + w) * channels, channels, y)
                   : std::fill_n(y, channels, 0);
      }
    }
  }
  return y;
}

class Bfloat16Product {
 public:
  Bfloat16Product(const Request& request, const Layer& layer, const Bfloat16Tiles& tiles)
      : vectors_(request.vectors),
        tiles_(&tiles),
        layer_(layer),
        widen_(vectors_->cast_loop(DType::BF16, DType::F32)),
        narrow_(vectors_->cast_loop(DType::F32, DType::BF16)),
        depth_(round_up(layer.depth(), Bfloat16Block::kDepthUnit)),
        // The extra cache line keeps the rows of a tile out of each other's sets.
        row_stride_(depth_ + Bfloat16Block::kDepthUnit),
        most_rows_(round_up(std::min(std::clamp(l2_cache_bytes() / 8 / depth_, kFewestRows, kMostRows), layer.rows()),
                            tiles.tile_rows)),
        // A pair of weights takes the place of a float.
        panels_{depth_ / 2, layer.geometry.output_channels, kColumns},
        weight_(request, ops::kWeight, format_text("pairs {}", layer.outputs_first), panels_.floats(),
                packer(request.threads), layout_),
        plan_(request, 1, layer.rows(), panels_, {.tile_rows = tiles.tile_rows, .most_rows = most_rows_}),
        rows_(layout_.add<uint16_t>(most_rows_ * row_stride_, request.threads.count())),
        sums_(layout_.add<float>(most_rows_ * kColumns, request.threads.count())),
        residuals_(layout_.add<float>(most_rows_ * kColumns, request.threads.count())) {}

  Kernel kernel() const { return {*this, layout_.bytes(), std::string(tiles_->name)}; }

  void operator()(const KernelCall& call) const {
    const float* weights = weight_.in(call);
    const auto panel_at = [&](int64_t column) {
      return reinterpret_cast<const uint16_t*>(weights + column / kColumns * panels_.stride());
    };
    plan_.for_each_block([&](const ProductPlan::Block& block, int thread) {
      uint16_t* const rows = rows_.in(call, thread);
      for (int64_t i = 0; i < block.rows.size(); ++i) {
        uint16_t* const row = rows + i * row_stride_;
        std::fill(copy_patch(layer_.geometry, call.input().data<uint16_t>(), block.rows.begin + i, row), row + depth_,
                  0);
      }
      for (int64_t panel = 0; panel < divide_up(block.columns.size(), kColumns); ++panel) {
        const Range columns = block.columns.block(panel, kColumns);
        tiles_->multiply({rows, row_stride_, block.rows.size(), depth_, panel_at(columns.begin),
                          panel_at(columns.end < block.columns.end ? columns.end : block.next_column),
                          sums_.in(call, thread)});
        finish(call, block.rows, columns, thread);
      }
    });
  }

 private:
  PackedWeight::Pack packer(const Threads& threads) const {
    return [threads, vectors = vectors_, layer = layer_, panels = panels_](const float* weight, float* packed) {
      const int64_t strip_floats = panels.depth * kStripColumns;
      threads.split(panels.floats() / strip_floats, strip_floats, [&](Range strips, int /*thread*/) {
        for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
          std::vector<uint16_t> filters(2 * strip_floats);
          const Range outputs = Range{0, panels.columns}.block(strip, kStripColumns);
          for (int64_t i = 0; i < outputs.size(); ++i)
            copy_filter(layer, reinterpret_cast<const uint16_t*>(weight), outputs.begin + i,
                        &filters[i * 2 * panels.depth]);
          vectors->transpose(reinterpret_cast<const float*>(filters.data()), panels.depth,
                             packed + strip * strip_floats, kStripColumns, kStripColumns, panels.depth);
        }
      });
    };
  }

  /// The epilogue runs in float32, so the result is rounded once.
  void finish(const KernelCall& call, Range rows, Range columns, int thread) const {
    const auto widened = [&](ops::FusedOperand operand, int64_t first, float* y) -> const float* {
      if (!call.input(operand)) return nullptr;
      const void* const x = call.input(operand).data<uint16_t>() + first;
      widen_(&x, y, columns.size());
      return y;
    };
    const auto offset = [&](int64_t i) { return (rows.begin + i) * panels_.columns + columns.begin; };
    float scale[kColumns];
    float bias[kColumns];
    float* const sums = sums_.in(call, thread);
    float* const residuals = call.input(ops::kResidual) ? residuals_.in(call, thread) : nullptr;
    for (int64_t i = 0; residuals != nullptr && i < rows.size(); ++i)
      widened(ops::kResidual, offset(i), residuals + i * kColumns);
    vectors_->finish(sums, kColumns, sums, kColumns, rows.size(), columns.size(),
                     {widened(ops::kScale, columns.begin, scale), widened(ops::kBias, columns.begin, bias), residuals,
                      layer_.activation});
    for (int64_t i = 0; i < rows.size(); ++i) {
      const void* const x = sums + i * kColumns;
      narrow_(&x, call.output().data<uint16_t>() + offset(i), columns.size());
    }
  }

  const VectorKernels* vectors_;
  const Bfloat16Tiles* tiles_;
  Layer layer_;
  ops::ElementLoop widen_;
  ops::ElementLoop narrow_;
  int64_t depth_;
  int64_t row_stride_;
  int64_t most_rows_;
  Panels panels_;
  ScratchLayout layout_;
  PackedWeight weight_;
  ProductPlan plan_;
  ScratchArray<uint16_t> rows_;
  ScratchArray<float> sums_;
  ScratchArray<float> residuals_;
};

}  // namespace

Kernel bfloat16_product(const Request& request) {
  const auto is_bfloat16 = [](Value operand) { return !operand || operand.dtype() == DType::BF16; };
  if (request.vectors == nullptr || !std::ranges::all_of(request.node.inputs(), is_bfloat16)) return {};
  const Layer layer = layer_of(request.node);
  const bool fills_tiles =
      layer.geometry.output_channels >= kStripColumns && layer.geometry.input_channels >= kStripColumns;
  if (!fills_tiles || layer.geometry.groups != 1 || !layer.geometry.channels_last) return {};
  const Bfloat16Tiles* tiles = bfloat16_tiles();
  return tiles != nullptr ? Bfloat16Product(request, layer, *tiles).kernel() : Kernel();
}

}  // namespace lockstep::cpu
