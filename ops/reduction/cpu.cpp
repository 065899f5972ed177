#include "ops/cpu/kernels.h"
#include "ops/movement/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::cpu {
namespace {

/// Columns are shared out among threads in pieces of this many.
constexpr int64_t kColumnPiece = 256;

/// Reduces [outer, length, inner] to [outer, parts, inner].
struct Stage {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  int64_t parts = 1;
  /// Where the result goes, unless the stage is the last.
  ScratchArray<float> result;
};

/// One stage for each run of reduced axes, from the innermost outward. A run that leaves too few results to share
/// among threads takes two. The choice rests on sizes alone, so the number of threads never changes a sum.
std::vector<Stage> stages_for(const Dims& dims, const std::vector<bool>& reduced) {
  constexpr int64_t kParts = 16;
  std::vector<Stage> stages;
  int64_t inner = 1;
  for (size_t end = dims.size(); end > 0;) {
    int64_t length = 1;
    for (; end > 0 && (reduced[end - 1] || dims[end - 1] == 1); --end) length *= dims[end - 1];
    const int64_t outer = element_count(std::span(dims).first(end));
    if (outer * divide_up(inner, kColumnPiece) < kParts && length >= 8 * kParts && length * inner >= 1024 * kParts) {
      stages.push_back({outer, length, inner, kParts});
      length = kParts;
    }
    if (length > 1) stages.push_back({outer, length, inner});
    if (end > 0) inner *= dims[--end];
  }
  return stages;
}

struct Reducer {
  Threads threads;
  const VectorKernels* vectors;
  Reduction reduction;
  double divisor;
  std::vector<Stage> stages;

  void operator()(const KernelCall& call) const {
    const float* x = call.input().data<float>();
    for (const Stage& stage : stages) {
      const bool last = &stage == &stages.back();
      float* const y = last ? call.output().data<float>() : stage.result.in(call);
      run(stage, x, last ? divisor : 1, y);
      x = y;
    }
  }

  void run(const Stage& stage, const float* x, double by, float* y) const {
    const int64_t pieces = divide_up(stage.inner, kColumnPiece);
    const int64_t cost = stage.length / stage.parts * std::min(stage.inner, kColumnPiece);
    threads.split(stage.outer * stage.parts * pieces, cost, [&](Range items, int /*thread*/) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t line = item / pieces;
        const Range rows = Range{0, stage.length}.part(line % stage.parts, stage.parts);
        const Range columns = Range{0, stage.inner}.block(item % pieces, kColumnPiece);
        const float* first = x + (line / stage.parts * stage.length + rows.begin) * stage.inner + columns.begin;
        if (stage.inner == 1) {
          y[line] = static_cast<float>(vectors->reduce_row(reduction, first, rows.size()) / by);
        } else {
          vectors->reduce_columns(reduction, first, rows.size(), stage.inner, columns.size(), by,
                                  y + line * stage.inner + columns.begin);
        }
      }
    });
  }
};

Kernel reduce(const Request& request, const std::vector<int64_t>& axes, Reduction reduction, bool averages = false) {
  if (!request.is_vector_float()) return {};
  const Dims dims = request.node.input().dims();
  std::vector<bool> reduced(dims.size());
  for (const int64_t axis : normalize_axes(axes, std::ssize(dims))) reduced[axis] = true;
  std::vector<Stage> stages = stages_for(dims, reduced);
  if (stages.empty()) return {};
  ScratchLayout layout;
  for (Stage& stage : std::span(stages).first(stages.size() - 1))
    stage.result = layout.add<float>(stage.outer * stage.parts * stage.inner);
  const int64_t divisor = averages ? element_count(dims) / element_count(request.node.output().dims()) : 1;
  return {Reducer{request.threads, request.vectors, reduction, static_cast<double>(divisor), stages}, layout.bytes(),
          "vector"};
}

Kernel sum(const Request& request) {
  return reduce(request, ops::SumAttributes::of(request.node).axes, Reduction::Sum);
}
Kernel mean(const Request& request) {
  return reduce(request, ops::MeanAttributes::of(request.node).axes, Reduction::Sum, true);
}
Kernel max(const Request& request) {
  return reduce(request, ops::MaxAttributes::of(request.node).axes, Reduction::Max);
}
Kernel min(const Request& request) {
  return reduce(request, ops::MinAttributes::of(request.node).axes, Reduction::Min);
}

Kernel unbroadcast(const Request& request) {
  const Dims kept = request.node.output().dims();
  const int64_t leading = request.node.input().rank() - std::ssize(kept);
  std::vector<int64_t> axes = axis_range(0, leading);
  for (int64_t axis = 0; axis < std::ssize(kept); ++axis) {
    if (kept[axis] == 1) axes.push_back(leading + axis);
  }
  return reduce(request, axes, Reduction::Sum);
}

}  // namespace

void add_reduction_kernels(KernelTable& table) {
  table.add(ops::sum_op(), {sum, in_float32});
  table.add(ops::mean_op(), {mean, in_float32});
  table.add(ops::max_op(), {max, in_float32});
  table.add(ops::min_op(), {min, in_float32});
  table.add(ops::unbroadcast_op(), {unbroadcast, in_float32});
}

}  // namespace lockstep::cpu
