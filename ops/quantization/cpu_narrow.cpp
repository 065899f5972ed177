// Float rows times weights of 4 or 8 bits, which stay that narrow until they are in registers.
#include <cstring>

#include "core/files/mapped_file.h"
#include "ops/quantization/cpu.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kWordBytes = sizeof(uint32_t);
/// The rows that pass over a panel before the next panel has its turn.
constexpr int64_t kRowsPerItem = 64;

/// The weight as panels of `width` columns, each in the layout of `NarrowProduct`.
struct NarrowPanels {
  int64_t columns = 0;
  int64_t width = 0;
  int64_t bits = 0;
  /// Of one column.
  int64_t words = 0;
  int64_t block_words = 0;

  int64_t count() const { return divide_up(columns, width); }
  int64_t blocks() const { return divide_up(words, block_words); }
};

struct NarrowWeights {
  std::shared_ptr<float> memory;
  std::optional<float> shared_zero;
  int64_t panel_stride = 0;
};

NarrowWeights pack(const Request& request, const NarrowPanels& panels) {
  const Tensor& codes = request.node.input(1).constant();
  const Tensor& scales = request.node.input(2).constant();
  const Tensor zeros = request.node.input(3) ? request.node.input(3).constant() : Tensor::zeros(DType::F32, {1});
  const std::span<const float> all_zeros(zeros.data<float>(), zeros.count());
  // Flipping its sign bit raises a signed code by half its range.
  const bool is_signed = codes.dtype() == DType::I8;
  const uint32_t signs = !is_signed ? 0 : panels.bits == 4 ? 0x88888888U : 0x80808080U;
  const auto raise = static_cast<float>(is_signed ? 1 << (panels.bits - 1) : 0);
  NarrowWeights packed;
  if (std::ranges::count(all_zeros, all_zeros[0]) == zeros.count()) packed.shared_zero = all_zeros[0] + raise;
  packed.panel_stride = (panels.words + (packed.shared_zero ? 1 : 2) * panels.blocks()) * panels.width;
  packed.memory = request.memory.allocate(panels.count() * packed.panel_stride);

  const auto pack_column = [&](int64_t column, float* lane) {
    const auto append = [&](auto element) {
      std::memcpy(lane, &element, sizeof(float));
      lane += panels.width;
    };
    for (int64_t block = 0; block < panels.blocks(); ++block) {
      append(scales.data<float>()[column * panels.blocks() + block]);
      if (!packed.shared_zero) append(all_zeros[column * panels.blocks() + block] + raise);
      const Range words = Range{column * panels.words, (column + 1) * panels.words}.block(block, panels.block_words);
      for (int64_t i = words.begin; i < words.end; ++i) {
        uint32_t word = 0;
        std::memcpy(&word, codes.data() + i * kWordBytes, kWordBytes);
        append(word ^ signs);
      }
    }
  };
  request.threads.split(panels.count(), packed.panel_stride, [&](Range part, int /*thread*/) {
    // The last column also fills what is left of its panel.
    for (int64_t column = part.begin * panels.width; column < part.end * panels.width; ++column) {
      pack_column(std::min(column, panels.columns - 1),
                  packed.memory.get() + column / panels.width * packed.panel_stride + column % panels.width);
    }
  });
  for (const Tensor& source : {codes, scales, zeros}) release_pages(source);
  return packed;
}

}  // namespace

Kernel dequantized_linear_kernel(const Request& request) {
  const Node& node = request.node;
  const CodeLoops* loops = code_loops();
  if (loops == nullptr || request.dtype() != DType::F32) return {};
  const auto attributes = ops::DequantizedLinearAttributes::of(node);
  const int64_t bits = attributes.packed ? 4 : 8;
  const int64_t depth = node.input().size(-1).integer();
  const int64_t block = std::min(attributes.block, depth);
  std::vector<Tensor> sources;
  for (const Value operand : {node.input(1), node.input(2), node.input(3)}) {
    if (operand && !operand.constant()) return {};
    if (operand) sources.push_back(operand.constant());
  }
  if (depth * bits % 32 != 0 || block * bits % 32 != 0) return {};

  const NarrowPanels panels = {.columns = node.output().size(-1).integer(),
                               .width = kNarrowStrips * loops->lanes,
                               .bits = bits,
                               .words = depth * bits / 32,
                               .block_words = block * bits / 32};
  const auto weights = request.weights.get<NarrowWeights>(sources, format_text("cpu narrow {} {}", bits, block),
                                                          [&] { return pack(request, panels); });
  const auto run = [=, threads = request.threads](const KernelCall& call) {
    const int64_t rows = call.input().count() / depth;
    const float* const biases = floats_of(call.input(4));
    const int64_t cost = std::min(rows, kRowsPerItem) * depth * panels.width / 4;
    threads.split(divide_up(rows, kRowsPerItem) * panels.count(), cost, [&](Range items, int /*thread*/) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const Range down = Range{0, rows}.block(item / panels.count(), kRowsPerItem);
        const Range across = Range{0, panels.columns}.block(item % panels.count(), panels.width);
        const float* const panel = weights->memory.get() + item % panels.count() * weights->panel_stride;
        loops->multiply_narrow({.x = call.input().data<float>() + down.begin * depth,
                                .rows = down.size(),
                                .depth = depth,
                                .bits = bits,
                                .block = block,
                                .weights = panel,
                                .shared_zero = weights->shared_zero,
                                .biases = biases != nullptr ? biases + across.begin : nullptr,
                                .columns = across.size(),
                                .y = call.output().data<float>() + down.begin * panels.columns + across.begin,
                                .y_stride = panels.columns});
      }
    });
  };
  return {.run = run, .name = attributes.packed ? "4-bit" : "8-bit"};
}

}  // namespace lockstep::cpu
