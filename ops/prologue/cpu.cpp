#include "core/system/machine.h"
#include "ops/cpu/product.h"
#include "ops/prologue/operands.h"

namespace lockstep::cpu {
namespace {

using ops::PrologueOperands;

/// Makes rows of a prologue's result.
class RowMaker {
 public:
  explicit RowMaker(const Request& request) : vectors_(request.vectors), operands_(request.node) {
    const Dims x = request.node.input().dims();
    const Value scale = request.node.input(PrologueOperands::kScale);
    for (const size_t part : operands_.parts) channels_ += request.node.input(part).dims().back();
    rows_ = element_count(x) / x.back();
    rows_per_scale_ = scale && scale.rank() == 2 ? rows_ / x.front() : rows_;
  }

  int64_t rows() const { return rows_; }
  int64_t channels() const { return channels_; }

  void make(const KernelCall& call, Range rows, float* y) const {
    const Epilogue steps = {.scale = floats_of(call.input(PrologueOperands::kScale)),
                            .bias = floats_of(call.input(PrologueOperands::kBias)),
                            .activation = operands_.activation};
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t entry = row / rows_per_scale_;
      const int64_t count = std::min({rows.end, (entry + 1) * rows_per_scale_, row + kBand}) - row;
      int64_t channel = 0;
      for (const size_t part : operands_.parts) {
        const int64_t width = call.input(part).dims().back();
        Epilogue own = steps.from(channel, 0);
        if (entry > 0) own.scale += entry * channels_;
        vectors_->finish(call.input(part).data<float>() + row * width, width,
                         y + (row - rows.begin) * channels_ + channel, channels_, count, width, own);
        channel += width;
      }
      row += count;
    }
  }

 private:
  /// The rows that are made at a time, so that an activation finds them in the cache.
  static constexpr int64_t kBand = 32;

  const VectorKernels* vectors_;
  PrologueOperands operands_;
  int64_t rows_ = 0;
  int64_t channels_ = 0;
  int64_t rows_per_scale_ = 0;
};

Kernel prologue(const Request& request) {
  if (!request.is_vector_float()) return {};
  const auto run = [maker = RowMaker(request), threads = request.threads](const KernelCall& call) {
    threads.split(maker.rows(), maker.channels(), [&](Range rows, int /*thread*/) {
      maker.make(call, rows, call.output().data<float>() + rows.begin * maker.channels());
    });
  };
  return {.run = run, .name = "vector"};
}

/// Each block of the product first makes its rows, which then stay in the cache.
Kernel prologue_conv(const Request& request) {
  if (!request.is_vector_float()) return {};
  constexpr int64_t kFewestRows = 64;
  const RowMaker maker(request);
  const int64_t depth = maker.channels();
  const Panels panels = {depth, request.node.output().dims().back(), request.vectors->panel_width};
  ScratchLayout layout;
  const PackedWeight weight(request, PrologueOperands::kWeight, "direct 1", panels.floats(),
                            packer_of(request, panels, 1, /*transposed=*/true), layout);
  const int64_t fitting = l2_cache_bytes() / 4 / (depth * static_cast<int64_t>(sizeof(float)));
  const int64_t most_rows =
      round_up(std::min(std::max(fitting, kFewestRows), maker.rows()), request.vectors->tile_rows);
  const ProductPlan plan(request, 1, maker.rows(), panels, {.most_rows = most_rows});
  const ScratchArray<float> made = layout.add<float>(most_rows * depth, request.threads.count());
  const auto activation = ops::Activation::of(ops::PrologueConvAttributes::of(request.node));
  const auto run = [=](const KernelCall& call) {
    const float* b = weight.in(call);
    const Epilogue epilogue = epilogue_of(call, activation, PrologueOperands::kWeight);
    plan.for_each_block([&](ProductPlan::Block block, int thread) {
      maker.make(call, block.rows, made.in(call, thread));
      const int64_t offset = block.rows.begin * panels.columns;
      block.rows = {0, block.rows.size()};
      plan.multiply({{.data = made.in(call, thread), .stride = depth, .run_length = depth},
                     b,
                     panels.stride(),
                     call.output().data<float>() + offset,
                     panels.columns,
                     epilogue.from(0, offset)},
                    block);
    });
  };
  return {run, layout.bytes(), "direct"};
}

}  // namespace

void add_prologue_kernels(KernelTable& table) {
  table.add(ops::prologue_op(), {prologue, in_float32});
  table.add(ops::prologue_conv_op(), {prologue_conv});
}

}  // namespace lockstep::cpu
