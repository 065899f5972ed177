#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/sorting/ops.h"

namespace lockstep::cuda {
namespace {

/// A tensor's elements as unsigned numbers that order as they sort, in as few bits as their dtype has.
class Keys {
 public:
  explicit Keys(const Tensor& tensor)
      : data_(tensor.data()), dtype_(tensor.dtype()), bits_(8 * static_cast<int>(size_of(dtype_))) {
    const uint64_t infinities[] = {0x7c00, 0x7f80, 0x7f800000, 0x7ff0000000000000};
    if (is_floating(dtype_)) infinity_ = infinities[static_cast<int>(dtype_) - static_cast<int>(DType::F16)];
  }

  __host__ __device__ int bits() const { return bits_; }
  __device__ uint64_t largest() const { return ~uint64_t{0} >> (64 - bits_); }

  /// The element as it is stored.
  __device__ uint64_t raw(int64_t index) const {
    if (bits_ == 8) return static_cast<const uint8_t*>(data_)[index];
    if (bits_ == 16) return static_cast<const uint16_t*>(data_)[index];
    return bits_ == 32 ? static_cast<const uint32_t*>(data_)[index] : static_cast<const uint64_t*>(data_)[index];
  }

  __device__ uint64_t operator[](int64_t index) const {
    const uint64_t stored = raw(index);
    const uint64_t sign = uint64_t{1} << (bits_ - 1);
    if (dtype_ == DType::Bool || is_unsigned(dtype_)) return stored;
    if (is_integer(dtype_)) return stored ^ sign;
    const uint64_t magnitude = stored & ~sign;
    if (magnitude > infinity_) return largest();
    return stored == magnitude ? sign + magnitude : sign - magnitude;
  }

 private:
  const void* data_;
  DType dtype_;
  int bits_;
  uint64_t infinity_ = 0;
};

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
  const DType words[] = {DType::U8, DType::U16, DType::U32, DType::U64};
  const Elements<int64_t> values(call.output(0).data(), words[std::countr_zero(keys.bits() / 8U)]);
  auto* const indices = call.output(1).data<int64_t>();
  for_each(gpu, call.output().count(), [=] __device__(int64_t index) {
    const auto place = kept.divide(index);
    const int64_t position = length.divide(order[place.quotient * from.length + place.remainder]).remainder;
    const int64_t target = to.first(place.quotient) + place.remainder * to.step();
    values.store(target, static_cast<int64_t>(keys.raw(from.first(place.quotient) + position * from.step())));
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
