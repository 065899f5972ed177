#include "ops/autograd/ops.h"
#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/movement/ops.h"

namespace lockstep::cuda {
namespace {

constexpr int kTarget = 0;
constexpr int kSource = 1;
constexpr int kTile = 32;

template <typename Word>
void copy_words(Gpu& gpu, const Strided& walk, const Word* source, Word* target) {
  // Finding a place costs more than moving a word, so a thread takes all of a short last axis, such as an image's
  // colours.
  constexpr int kShortAxis = 4;
  const bool takes_rows = walk.rank() > 1 && walk.dims.back() <= kShortAxis && sizeof(Word) <= sizeof(float);
  const int length = takes_rows ? static_cast<int>(walk.dims.back()) : 1;
  const int64_t target_step = walk.strides[kTarget].back();
  const int64_t source_step = walk.strides[kSource].back();
  const Layout<2> layout(takes_rows ? walk.without(walk.rank() - 1) : walk);
  for_each(gpu, walk.count() / length, [=] __device__(int64_t index) {
    const auto offsets = layout.offsets(index);
    if (length == 1) return void(target[offsets.of[kTarget]] = source[offsets.of[kSource]]);
    Word words[kShortAxis];
    for (int i = 0; i < kShortAxis; ++i) words[i] = source[offsets.of[kSource] + (i < length ? i : 0) * source_step];
    for (int i = 0; i < kShortAxis; ++i) {
      if (i < length) target[offsets.of[kTarget] + i * target_step] = words[i];
    }
  });
}

/// Matrices whose rows are contiguous in the target, and whose columns are in the source.
struct Transposition {
  Layout<2> matrices;
  int64_t rows;
  int64_t columns;
  int64_t target_row_stride;
  int64_t source_column_stride;
  Divisor row_tiles;
  Divisor column_tiles;
};

/// Goes through shared memory, so that both the reads and the writes of a warp are contiguous.
template <typename Word>
__global__ void transpose_kernel(const __grid_constant__ Transposition plan, const Word* source, Word* target) {
  __shared__ Word tile[kTile][kTile + 1];
  int64_t matrix = blockIdx.x;
  const int64_t left = plan.column_tiles.peel(matrix) * kTile;
  const int64_t top = plan.row_tiles.peel(matrix) * kTile;
  const auto offsets = plan.matrices.offsets(matrix);
  const int lane = threadIdx.x % kTile;
#pragma unroll
  for (int first = 0; first < kTile; first += kBlock / kTile) {
    const int column = first + threadIdx.x / kTile;
    if (left + column < plan.columns && top + lane < plan.rows) {
      tile[column][lane] = source[offsets.of[kSource] + (left + column) * plan.source_column_stride + top + lane];
    }
  }
  __syncthreads();
#pragma unroll
  for (int first = 0; first < kTile; first += kBlock / kTile) {
    const int row = first + threadIdx.x / kTile;
    if (top + row < plan.rows && left + lane < plan.columns) {
      target[offsets.of[kTarget] + (top + row) * plan.target_row_stride + left + lane] = tile[lane][row];
    }
  }
}

/// The axis that the source is contiguous along, if that makes the copy a transposition worth tiling; else -1.
int transposed_axis(const Strided& walk) {
  constexpr int64_t kLeastSide = 8;
  if (walk.strides[kTarget].back() != 1 || walk.dims.back() < kLeastSide) return -1;
  for (int axis = 0; axis < walk.rank() - 1; ++axis) {
    if (walk.strides[kSource][axis] == 1 && walk.dims[axis] >= kLeastSide) return axis;
  }
  return -1;
}

template <typename Word>
void transpose(Gpu& gpu, const Strided& walk, int row_axis, const Word* source, Word* target) {
  const Strided matrices = walk.without(walk.rank() - 1).without(row_axis);
  const Transposition plan{.matrices = Layout<2>(matrices),
                           .rows = walk.dims[row_axis],
                           .columns = walk.dims.back(),
                           .target_row_stride = walk.strides[kTarget][row_axis],
                           .source_column_stride = walk.strides[kSource].back(),
                           .row_tiles = Divisor(ceil_div(walk.dims[row_axis], kTile)),
                           .column_tiles = Divisor(ceil_div(walk.dims.back(), kTile))};
  const int64_t tiles = matrices.count() * plan.row_tiles.value() * plan.column_tiles.value();
  launch(gpu, transpose_kernel<Word>, {tiles}, plan, source, target);
}

/// Out of range this gives what the host gives, where a GPU would saturate.
__device__ int64_t to_integer(double value, DType dtype) {
  if (dtype == DType::U64 && value >= 0x1p63 && value < 0x1p64) return static_cast<uint64_t>(value);
  const double limit = dtype >= DType::I8 && dtype <= DType::I32 ? 0x1p31 : 0x1p63;
  return static_cast<int64_t>(value >= -limit && value < limit ? value : -limit);
}

template <typename From, typename To>
void cast_through(Gpu& gpu, Elements<From> x, int64_t x_step, Elements<To> y, int64_t y_step, int64_t count) {
  for_each(gpu, count, [=] __device__(int64_t index) {
    const From value = x[index * x_step];
    if (y.dtype() == DType::Bool) return y.store(index, value != 0 || (x_step == 2 && x[2 * index + 1] != 0));
    To result = static_cast<To>(value);
    if constexpr (std::is_integral_v<From> && !std::is_integral_v<To>) {
      const bool is_huge = x.dtype() == DType::U64 && value < 0;
      result = is_huge ? static_cast<double>(static_cast<uint64_t>(value)) : result;
      // By way of double, a 64-bit integer would be rounded twice.
      if (y.dtype() == DType::F32) {
        result = is_huge ? static_cast<float>(static_cast<uint64_t>(value)) : static_cast<float>(value);
      }
    } else if constexpr (!std::is_integral_v<From> && std::is_integral_v<To>) {
      result = to_integer(value, y.dtype());
    }
    y.store(index * y_step, result);
  });
}

/// The offset of a slice's first element, and the strides between its others.
std::pair<int64_t, Dims> slice_of(const Tensor& whole, const Shape& starts, const Shape& steps) {
  const Dims first = to_dims(starts);
  const Dims step = to_dims(steps);
  Dims strides = dense_strides(whole.dims());
  int64_t offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    offset += first[axis] * strides[axis];
    strides[axis] *= step[axis];
  }
  return {offset, strides};
}

std::byte* address_of(const Tensor& tensor, int64_t offset) { return tensor.data() + offset * size_of(tensor.dtype()); }

void gather_strided(Gpu& gpu, const void* source, const Dims& strides, const Tensor& y) {
  copy_elements(gpu, size_of(y.dtype()), {y.dims(), {dense_strides(y.dims()), strides}}, source, y.data());
}

void scatter_strided(Gpu& gpu, const Tensor& x, void* target, const Dims& strides) {
  copy_elements(gpu, size_of(x.dtype()), {x.dims(), {strides, dense_strides(x.dims())}}, x.data(), target);
}

void run_view(const KernelCall& call, Gpu& gpu) {
  gpu.copy(call.input().data(), call.output().data(), call.output().byte_size());
}

void run_cast(const KernelCall& call, Gpu& gpu) { cast(gpu, call.input(), call.output()); }

void run_broadcast(const KernelCall& call, Gpu& gpu) {
  const Tensor& y = call.output();
  gather_strided(gpu, call.input().data(), ops::broadcast_strides(call.input().dims(), y.dims()), y);
}

Kernel prepare_unbroadcast(const KernelSetup& setup, Gpu& gpu) {
  const Dims dims = setup.node.input().dims();
  Dims kept = setup.node.output().dims();
  kept.insert(kept.begin(), dims.size() - kept.size(), 1);
  std::vector<bool> reduced;
  for (size_t axis = 0; axis < dims.size(); ++axis) reduced.push_back(kept[axis] != dims[axis]);
  return make_reduction(gpu, Reduction::Sum, setup.node.input().dtype(), dims, reduced);
}

void run_permute(const KernelCall& call, Gpu& gpu) {
  const auto order = normalize_axes(ops::PermuteAttributes::of(call.node()).order, call.input().rank());
  permute(gpu, call.input(), order, call.output());
}

void run_slice(const KernelCall& call, Gpu& gpu) {
  const auto attributes = ops::SliceAttributes::of(call.node());
  const auto [offset, strides] = slice_of(call.input(), attributes.starts, attributes.steps);
  gather_strided(gpu, address_of(call.input(), offset), strides, call.output());
}

void run_splice(const KernelCall& call, Gpu& gpu) {
  const auto attributes = ops::SpliceAttributes::of(call.node());
  const auto [offset, strides] = slice_of(call.output(), attributes.starts, attributes.steps);
  run_view(call, gpu);
  scatter_strided(gpu, call.input(1), address_of(call.output(), offset), strides);
}

void run_pad(const KernelCall& call, Gpu& gpu) {
  pad(gpu, call.input(), to_dims(ops::PadAttributes::of(call.node()).before), call.input(1), call.output());
}

void run_concat(const KernelCall& call, Gpu& gpu) {
  const Tensor& y = call.output();
  const int64_t axis = normalize_axis(ops::ConcatAttributes::of(call.node()).axis, y.rank());
  const Dims strides = dense_strides(y.dims());
  int64_t start = 0;
  for (const Tensor& part : call.inputs()) {
    scatter_strided(gpu, part, address_of(y, start * strides[axis]), strides);
    start += part.dim(axis);
  }
}

}  // namespace

void copy_elements(Gpu& gpu, int64_t element_bytes, Strided walk, const void* source, void* target) {
  if (walk.count() == 0) return;
  // An element's bytes become the last axis. Merged with whatever else is contiguous, it moves in wide words.
  for (Dims& strides : walk.strides) {
    for (int64_t& stride : strides) stride *= element_bytes;
    strides.push_back(1);
  }
  walk.dims.push_back(element_bytes);
  walk = walk.collapsed();
  const bool ends_contiguous = walk.strides[kTarget].back() == 1 && walk.strides[kSource].back() == 1;
  int64_t word = 1;
  if (ends_contiguous) {
    Dims multiples{walk.dims.back()};
    for (const Dims& strides : walk.strides) multiples.insert(multiples.end(), strides.begin(), strides.end() - 1);
    word = widest_word(multiples, {source, target});
    walk.dims.back() /= word;
    for (Dims& strides : walk.strides) {
      for (size_t axis = 0; axis + 1 < strides.size(); ++axis) strides[axis] /= word;
    }
    walk = walk.collapsed();
  }
  const int row_axis = transposed_axis(walk);
  visit_word(word, [&]<typename Word>(Word) {
    const auto* from = static_cast<const Word*>(source);
    auto* to = static_cast<Word*>(target);
    row_axis < 0 ? copy_words(gpu, walk, from, to) : transpose(gpu, walk, row_axis, from, to);
  });
}

void permute(Gpu& gpu, const Tensor& x, const std::vector<int64_t>& order, const Tensor& y) {
  const Dims dense = dense_strides(x.dims());
  Dims strides;
  for (const int64_t axis : order) strides.push_back(dense[axis]);
  gather_strided(gpu, x.data(), strides, y);
}

void pad(Gpu& gpu, const Tensor& x, const Dims& before, const Tensor& fill, const Tensor& y) {
  if (fill) {
    gather_strided(gpu, fill.data(), Dims(y.rank(), 0), y);
  } else {
    gpu.clear(y.data(), y.byte_size());
  }
  Strided kept{{}, {dense_strides(y.dims()), dense_strides(x.dims())}};
  int64_t source = 0;
  int64_t target = 0;
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    const int64_t first = std::max<int64_t>(before[axis], 0);
    kept.dims.push_back(std::max<int64_t>(std::min(before[axis] + x.dim(axis), y.dim(axis)) - first, 0));
    target += first * kept.strides[kTarget][axis];
    source += (first - before[axis]) * kept.strides[kSource][axis];
  }
  copy_elements(gpu, size_of(y.dtype()), kept, address_of(x, source), address_of(y, target));
}

void cast(Gpu& gpu, const Tensor& x, const Tensor& y) {
  const bool both_complex = is_complex(x.dtype()) && is_complex(y.dtype());
  const int64_t x_step = is_complex(x.dtype()) && !both_complex ? 2 : 1;
  const int64_t y_step = is_complex(y.dtype()) && !both_complex ? 2 : 1;
  if (y_step == 2) gpu.clear(y.data(), y.byte_size());
  const DType from = real_dtype(x.dtype());
  const DType to = real_dtype(y.dtype());
  const int64_t count = y.count() * (both_complex ? 2 : 1);
  visit_wide(from, [&]<typename From>(From) {
    visit_wide(to, [&]<typename To>(To) {
      cast_through(gpu, Elements<From>(x.data(), from), x_step, Elements<To>(y.data(), to), y_step, count);
    });
  });
}

void add_movement_kernels(KernelTable& table) {
  table.add(ops::reshape_op(), run_view);
  table.add(ops::detach_op(), run_view);
  table.add(ops::redirect_op(), run_view);
  table.add(ops::custom_backward_op(), run_view);
  table.add(ops::bitcast_op(), run_view);
  table.add(ops::cast_op(), run_cast);
  table.add(ops::broadcast_op(), run_broadcast);
  table.add(ops::unbroadcast_op(), prepare_unbroadcast);
  table.add(ops::permute_op(), run_permute);
  table.add(ops::slice_op(), run_slice);
  table.add(ops::splice_op(), run_splice);
  table.add(ops::pad_op(), run_pad);
  table.add(ops::concat_op(), run_concat);
}

}  // namespace lockstep::cuda
