#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/sorting/keys.cuh"
#include "ops/sorting/ops.h"

namespace lockstep::cuda {
namespace {

/// Sorts all lines at once. A key with room to spare takes its line's number in front; for the others, a second
/// stable sort gathers the lines.
void sort_lines(const KernelCall& call, Gpu& gpu, const PairSort& sorter, int64_t axis, bool descending) {
  const Keys keys(call.input());
  const Lines from(call.input().dims(), axis);
  const Divisor length(from.length);
  const int line_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(from.count - 1)));
  const bool is_one_sort = keys.bits() + line_bits <= 64;
  const PairSort::Pairs pairs = sorter.unsorted(call.scratch());
  for_each(gpu, call.input().count(), [=] __device__(int64_t index) {
    const auto place = length.divide(index);
    const uint64_t key = keys[from.first(place.quotient) + place.remainder * from.step()];
    const uint64_t line = is_one_sort && line_bits > 0 ? static_cast<uint64_t>(place.quotient) << keys.bits() : 0;
    pairs.keys[index] = line | (descending ? keys.largest() - key : key);
    pairs.positions[index] = index;
  });
  const int64_t* order = sorter.run(gpu, call.scratch(), keys.bits() + (is_one_sort ? line_bits : 0)).positions;
  if (!is_one_sort) {
    for_each(gpu, call.input().count(), [=] __device__(int64_t index) {
      pairs.positions[index] = order[index];
      pairs.keys[index] = length.divide(order[index]).quotient;
    });
    order = sorter.run(gpu, call.scratch(), line_bits).positions;
  }

  const Lines to(call.output().dims(), axis);
  const Divisor kept(to.length);
  void* const values = call.output(0).data();
  auto* const indices = call.output(1).data<int64_t>();
  for_each(gpu, call.output().count(), [=] __device__(int64_t index) {
    const auto place = kept.divide(index);
    const int64_t position = length.divide(order[place.quotient * from.length + place.remainder]).remainder;
    const int64_t target = to.first(place.quotient) + place.remainder * to.step();
    keys.copy(from.first(place.quotient) + position * from.step(), values, target);
    indices[target] = position;
  });
}

Kernel make_sort(const Node& node, Gpu& gpu, int64_t axis, bool descending) {
  ScratchPlan scratch;
  const PairSort sorter(gpu, scratch, element_count(node.input().dims()));
  return {.run = [=, &gpu](const KernelCall& call) { sort_lines(call, gpu, sorter, axis, descending); },
          .scratch_bytes = scratch.bytes(),
          .name = "cub"};
}

Kernel prepare_sort(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::SortAttributes::of(setup.node);
  return make_sort(setup.node, gpu, attributes.axis, attributes.descending);
}

Kernel prepare_topk(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::TopkAttributes::of(setup.node);
  if (Kernel kernel = make_selection(setup.node, gpu, attributes.axis, attributes.largest)) return kernel;
  return make_sort(setup.node, gpu, attributes.axis, attributes.largest);
}

void run_searchsorted(const KernelCall& call, Gpu& gpu) {
  const bool right = ops::SearchsortedAttributes::of(call.node()).right;
  const Keys sorted(call.input(0));
  const Keys values(call.input(1));
  const int64_t length = call.input(0).dim(-1);
  const Divisor values_per_row(call.input(0).rank() == 1 ? call.output().count() : call.input(1).dim(-1));
  auto* const indices = call.output().data<int64_t>();
  for_each(gpu, call.output().count(), [=] __device__(int64_t index) {
    const int64_t row = values_per_row.divide(index).quotient * length;
    const uint64_t value = values[index];
    int64_t low = 0;
    for (int64_t high = length; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      const uint64_t key = sorted[row + middle];
      if (right ? key <= value : key < value) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    indices[index] = low;
  });
}

}  // namespace

void add_sorting_kernels(KernelTable& table) {
  table.add(ops::sort_op(), prepare_sort);
  table.add(ops::topk_op(), prepare_topk);
  table.add(ops::searchsorted_op(), run_searchsorted);
}

}  // namespace lockstep::cuda
