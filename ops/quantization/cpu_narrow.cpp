// Float rows times weights of 4 or 8 bits, which stay that narrow until they are in registers.
#include <cstring>

#include "core/files/mapped_file.h"
#include "ops/quantization/cpu.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kWordBytes = sizeof(uint32_t);
/// The rows that pass over a panel before the next panel has its turn.
constexpr int64_t kRowsPerItem = 64;

/// The layout of `NarrowProduct`: panels of `width` columns, each with its words, its scales and its zero points.
struct NarrowPanels {
  int64_t columns = 0;
  int64_t width = 0;
  int64_t words = 0;
  int64_t blocks = 0;
  int64_t bits = 0;

  int64_t count() const { return divide_up(columns, width); }
  int64_t scales_at() const { return words * width; }
  int64_t zeros_at() const { return (words + blocks) * width; }
};

struct NarrowWeights {
  std::shared_ptr<float> memory;
  bool shares_zero = false;
  int64_t panel_stride = 0;
};

NarrowWeights pack(const Request& request, const NarrowPanels& panels) {
  const Tensor& codes = request.node.input(1).constant();
  const Tensor& scales = request.node.input(2).constant();
  const Tensor zeros = request.node.input(3) ? request.node.input(3).constant() : Tensor::zeros(DType::F32, {1});
  const std::span<const float> all_zeros(zeros.data<float>(), zeros.count());
  NarrowWeights packed = {.shares_zero = std::ranges::count(all_zeros, all_zeros[0]) == zeros.count()};
  const int64_t zero_rows = packed.shares_zero ? 1 : panels.blocks;
  packed.panel_stride = panels.zeros_at() + zero_rows * panels.width;
  packed.memory = request.memory.allocate(panels.count() * packed.panel_stride);

  // Flipping its sign bit raises a signed code by half its range.
  const bool is_signed = codes.dtype() == DType::I8;
  const uint32_t signs = !is_signed ? 0 : panels.bits == 4 ? 0x88888888U : 0x80808080U;
  const auto raise = static_cast<float>(is_signed ? 1 << (panels.bits - 1) : 0);
  request.threads.split(panels.count(), packed.panel_stride, [&](Range part, int /*thread*/) {
    for (int64_t column = part.begin * panels.width; column < part.end * panels.width; ++column) {
      float* const lane = packed.memory.get() + column / panels.width * packed.panel_stride + column % panels.width;
      const int64_t source = std::min(column, panels.columns - 1);
      for (int64_t i = 0; i < panels.words; ++i) {
        uint32_t word = 0;
        std::memcpy(&word, codes.data() + (source * panels.words + i) * kWordBytes, kWordBytes);
        word ^= signs;
        std::memcpy(lane + i * panels.width, &word, kWordBytes);
      }
      for (int64_t i = 0; i < panels.blocks; ++i)
        lane[panels.scales_at() + i * panels.width] = scales.data<float>()[source * panels.blocks + i];
      for (int64_t i = 0; i < zero_rows; ++i)
        lane[panels.zeros_at() + i * panels.width] =
            all_zeros[packed.shares_zero ? 0 : source * panels.blocks + i] + raise;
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
  const auto [block, is_packed] = ops::DequantizedLinearAttributes::of(node);
  const int64_t bits = is_packed ? 4 : 8;
  const int64_t depth = node.input().size(-1).integer();
  std::vector<Tensor> sources;
  for (const Value operand : {node.input(1), node.input(2), node.input(3)}) {
    if (operand && !operand.constant()) return {};
    if (operand) sources.push_back(operand.constant());
  }
  if (depth * bits % 32 != 0 || std::min(block, depth) * bits % 32 != 0) return {};

  const NarrowPanels panels = {.columns = node.output().size(-1).integer(),
                               .width = kNarrowStrips * loops->lanes,
                               .words = depth * bits / 32,
                               .blocks = node.input(2).size(1).integer(),
                               .bits = bits};
  const auto weights = request.weights.get<NarrowWeights>(sources, format_text("cpu narrow {}", bits),
                                                          [&] { return pack(request, panels); });
  const auto run = [=, block = block, threads = request.threads](const KernelCall& call) {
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
                                .words = reinterpret_cast<const uint32_t*>(panel),
                                .scales = panel + panels.scales_at(),
                                .zeros = panel + panels.zeros_at(),
                                .shares_zero = weights->shares_zero,
                                .biases = biases != nullptr ? biases + across.begin : nullptr,
                                .columns = across.size(),
                                .y = call.output().data<float>() + down.begin * panels.columns + across.begin,
                                .y_stride = panels.columns});
      }
    });
  };
  return {.run = run, .name = is_packed ? "4-bit" : "8-bit"};
}

}  // namespace lockstep::cpu
