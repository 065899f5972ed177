// Updates are sorted by the place that they go to, and one thread applies all those of a place in their order.
// That is slower than atomics, but gives the CPU's answer, and the same one every time.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/indexing/lookup.cuh"
#include "ops/indexing/ops.h"

namespace lockstep::cuda {
namespace {

using Combine = ops::ScatterAttributes::Combine;

void run_wrap_index(const KernelCall& call, Gpu& gpu) {
  const int64_t size = ops::WrapIndexAttributes::of(call.node()).size.integer();
  const Fault fault = out_of_range(gpu, call.node(), size);
  const Elements<int64_t> indices(call.input());
  auto* const y = call.output().data<int64_t>();
  for_each(gpu, call.output().count(), [=] __device__(int64_t i) {
    const int64_t index = indices[i];
    const bool fits = index < size && index >= (indices.dtype() == DType::U64 ? 0 : -size);
    if (!fits) raise(fault, index);
    y[i] = !fits ? 0 : (index < 0 ? index + size : index);
  });
}

template <typename Word>
void fetch_words(Gpu& gpu, const Lookup& lookup, const Tensor& x, const Tensor& y) {
  const Word* const source = x.data<Word>();
  Word* const target = y.data<Word>();
  for_each<true>(gpu, y.byte_size() / sizeof(Word), [=] __device__(int64_t element) {
    const int64_t offset = lookup.offset(element);
    target[element] = offset < 0 ? Word{} : source[offset];
  });
}

template <typename Attributes, bool PerElement>
void run_fetch(const KernelCall& call, Gpu& gpu) {
  visit_words_along(
      call, gpu, Attributes::of(call.node()).axis, PerElement,
      [&]<typename Word>(Word, const Lookup& lookup) { fetch_words<Word>(gpu, lookup, call.input(), call.output()); });
}

template <typename T>
__device__ T combined(Combine combine, T held, T update, DType dtype) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (combine) {
    case Combine::Add: return static_cast<T>(static_cast<Wrapping>(held) + static_cast<Wrapping>(update));
    case Combine::Mul: return static_cast<T>(static_cast<Wrapping>(held) * static_cast<Wrapping>(update));
    case Combine::Min: return is_below(update, held, dtype) || update != update ? update : held;
    case Combine::Max: return is_below(held, update, dtype) || update != update ? update : held;
    default: return update;
  }
}

/// `count` sorted pairs of a place among `places` and an update's position. Both name slices of `inner` elements,
/// in each of `outer` stretches. A key of `places` stands for an index that was out of range.
struct SortedUpdates {
  PairSort::Pairs pairs;
  int64_t places;
  int64_t outer;
  Divisor count;
  Divisor inner;
};

template <typename T>
void apply_updates(Gpu& gpu, const SortedUpdates& sorted, Combine combine, Elements<T> updates, Elements<T> y) {
  const int64_t count = sorted.count.value();
  const int64_t inner = sorted.inner.value();
  for_each(gpu, sorted.outer * count * inner, [=] __device__(int64_t before) {
    const int64_t after = sorted.inner.peel(before);
    int64_t pair = sorted.count.peel(before);
    const uint64_t* const keys = sorted.pairs.keys;
    const uint64_t place = keys[pair];
    if (place == static_cast<uint64_t>(sorted.places) || (pair > 0 && keys[pair - 1] == place)) return;
    const int64_t target = (before * sorted.places + static_cast<int64_t>(place)) * inner + after;
    T held = y[target];
#pragma unroll 1
    for (; pair < count && keys[pair] == place; ++pair) {
      held =
          combined(combine, held, updates[(before * count + sorted.pairs.positions[pair]) * inner + after], y.dtype());
    }
    y.store(target, held);
  });
}

void update(const KernelCall& call, Gpu& gpu, const PairSort& sorter, int64_t axis, bool per_element, Combine combine) {
  const Tensor& y = call.output();
  gpu.copy(call.input().data(), y.data(), y.byte_size());
  const int64_t count = call.input(1).count();
  if (count == 0) return;
  const ops::AxisSplit split(y.dims(), axis);
  const Lookup lookup(call, gpu, split, per_element);
  const int64_t places = per_element ? y.count() : split.length;
  const PairSort::Pairs pairs = sorter.unsorted(call.scratch());
  for_each(gpu, count, [=] __device__(int64_t position) {
    const int64_t place = per_element ? lookup.offset(position) : lookup.indices[position];
    pairs.keys[position] = place < 0 ? places : place;
    pairs.positions[position] = position;
  });

  const DType dtype = real_dtype(y.dtype());
  const SortedUpdates sorted{
      .pairs = sorter.run(gpu, call.scratch(), static_cast<int>(std::bit_width(static_cast<uint64_t>(places)))),
      .places = places,
      .outer = per_element ? 1 : split.outer,
      .count = Divisor(count),
      .inner = Divisor(per_element ? 1 : split.inner * (is_complex(y.dtype()) ? 2 : 1))};
  visit_wide(dtype, [&]<typename T>(T) {
    apply_updates<T>(gpu, sorted, combine, {call.input(2).data(), dtype}, {y.data(), dtype});
  });
}

Kernel make_update(const Node& node, Gpu& gpu, int64_t axis, bool per_element, Combine combine) {
  ScratchPlan scratch;
  const PairSort sorter(gpu, scratch, element_count(node.input(1).dims()));
  return {.run = [=, &gpu](const KernelCall& call) { update(call, gpu, sorter, axis, per_element, combine); },
          .scratch_bytes = scratch.bytes()};
}

Kernel prepare_put(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::PutAttributes::of(setup.node);
  return make_update(setup.node, gpu, attributes.axis, false, attributes.accumulate ? Combine::Add : Combine::Replace);
}

Kernel prepare_scatter(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::ScatterAttributes::of(setup.node);
  return make_update(setup.node, gpu, attributes.axis, true, attributes.combine);
}

Kernel prepare_count_true(const KernelSetup& setup, Gpu& gpu) {
  return make_reduction(gpu, Reduction::Sum, DType::Bool, {element_count(setup.node.input().dims())}, {true});
}

void write_positions(Gpu& gpu, const Tensor& mask, const int64_t* rows, const Tensor& y) {
  const bool* const is_true = mask.data<bool>();
  const int64_t row_count = y.dim(0);
  const int64_t rank = mask.rank();
  auto* const positions = y.data<int64_t>();
  for_each(gpu, y.count(), [=] __device__(int64_t i) { positions[i] = -1; });
  const Dims strides = dense_strides(mask.dims());
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Divisor stride(strides[axis]);
    const Divisor size(mask.dim(axis));
    for_each(gpu, mask.count(), [=] __device__(int64_t i) {
      if (is_true[i] && rows[i] < row_count)
        positions[rows[i] * rank + axis] = size.divide(stride.divide(i).quotient).remainder;
    });
  }
}

Kernel prepare_nonzero(const KernelSetup& setup, Gpu& gpu) {
  const int64_t count = element_count(setup.node.input().dims());
  const Kernel running_count = make_running_count(gpu, count);
  ScratchPlan scratch;
  const auto rows = scratch.reserve<int64_t>(count);
  const auto workspace = scratch.reserve(running_count.scratch_bytes);
  const auto run = [=, &gpu](const KernelCall& call) {
    const Tensor counted(DType::I64, {count}, rows.in(call.scratch()));
    running_count.run(KernelCall(call.node(), call.inputs(), {&counted, 1}, workspace.in(call.scratch())));
    write_positions(gpu, call.input(), counted.data<int64_t>(), call.output());
  };
  return {.run = run, .scratch_bytes = scratch.bytes()};
}

}  // namespace

Kernel make_replacement(const Node& node, Gpu& gpu, int64_t axis, bool per_element) {
  return make_update(node, gpu, axis, per_element, Combine::Replace);
}

void add_indexing_kernels(KernelTable& table) {
  table.add(ops::wrap_index_op(), run_wrap_index);
  table.add(ops::take_op(), run_fetch<ops::TakeAttributes, false>);
  table.add(ops::gather_op(), run_fetch<ops::GatherAttributes, true>);
  table.add(ops::put_op(), prepare_put);
  table.add(ops::scatter_op(), prepare_scatter);
  table.add(ops::count_true_op(), prepare_count_true);
  table.add(ops::nonzero_op(), prepare_nonzero);
}

}  // namespace lockstep::cuda
