#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/prologue/operands.h"

namespace lockstep::cuda {
namespace {

/// One launch takes so many. They lie side by side in the result.
constexpr int kMostParts = 32;

struct Parts {
  const void* data[kMostParts];
  /// Each one's first channel, and then the end of the last.
  int starts[kMostParts + 1];
};

struct Prologue {
  Parts parts;
  int64_t count;
  Divisor packs_per_row;
  int channels;
  /// All rows, where the entries share one scale.
  Divisor rows_per_scale;
  Elements<float> scale;
  Elements<float> bias;
  HalfActivation activation;
};

template <typename Stored, int Width>
__global__ void __launch_bounds__(kBlock) prologue_kernel(const __grid_constant__ Prologue plan, Stored* y) {
  if (thread_number() >= plan.count) return;
  const auto [row, pack] = plan.packs_per_row.divide(thread_number());
  const int* const starts = plan.parts.starts;
  const int channel = starts[0] + static_cast<int>(pack) * Width;
  int part = 0;
  for (int step = kMostParts / 2; step > 0; step /= 2) part += starts[part + step] <= channel ? step : 0;
  const auto* const x = static_cast<const Stored*>(plan.parts.data[part]);
  auto values = widened(load_pack<Width>(x + row * (starts[part + 1] - starts[part]) + channel - starts[part]));
  if (plan.scale) {
    const auto factors = plan.scale.load<Width>(plan.rows_per_scale.divide(row).quotient * plan.channels + channel);
    for (int i = 0; i < Width; ++i) values[i] *= factors[i];
  }
  if (plan.bias) {
    const auto terms = plan.bias.load<Width>(channel);
    for (int i = 0; i < Width; ++i) values[i] += terms[i];
  }
  plan.activation(values.items);
  store_pack(y + row * plan.channels + channel, values);
}

Kernel prepare_prologue(const KernelSetup& setup, Gpu& gpu) {
  constexpr int kWidth = kFullWidth<__half>;
  if (setup.node.output().dims().back() > INT32_MAX) return {};
  const ops::PrologueOperands operands(setup.node);
  const bool is_packed = std::ranges::all_of(
      operands.parts, [&](size_t part) { return setup.node.input(part).dims().back() % kWidth == 0; });
  return {.run = [=, &gpu](const KernelCall& call) {
    const Tensor& y = call.output();
    const Tensor& scale = call.input(ops::PrologueOperands::kScale);
    const int64_t rows = y.count() / y.dim(-1);
    int end = 0;
    for (size_t first = 0; first < operands.parts.size(); first += kMostParts) {
      Parts parts{.starts = {end}};
      for (size_t i = 0; i < kMostParts; ++i) {
        if (first + i < operands.parts.size()) {
          const Tensor& part = call.input(operands.parts[first + i]);
          parts.data[i] = part.data();
          end += static_cast<int>(part.dim(-1));
        }
        parts.starts[i + 1] = end;
      }
      const int64_t packs = (end - parts.starts[0]) / (is_packed ? kWidth : 1);
      const Prologue plan{.parts = parts,
                          .count = rows * packs,
                          .packs_per_row = Divisor(packs),
                          .channels = static_cast<int>(y.dim(-1)),
                          .rows_per_scale = Divisor(scale.rank() == 2 ? rows / y.dim(0) : rows),
                          .scale = Elements<float>(scale),
                          .bias = Elements<float>(call.input(ops::PrologueOperands::kBias)),
                          .activation = HalfActivation(operands.activation)};
      visit_half(y.dtype(), [&]<typename Stored>(Stored) {
        launch(gpu, is_packed ? prologue_kernel<Stored, kWidth> : prologue_kernel<Stored, 1>,
               {ceil_div(plan.count, kBlock)}, plan, y.data<Stored>());
      });
    }
  }};
}

}  // namespace

void add_prologue_kernels(KernelTable& table) { table.add(ops::prologue_op(), prepare_prologue); }

}  // namespace lockstep::cuda
