#include "ops/plain.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "ops/sorting/rules.h"

namespace lockstep::ops {
namespace {

/// An unsigned integer that orders as its element sorts, so one comparison serves every dtype.
using Key = uint64_t;
constexpr Key kTopBit = Key{1} << 63U;

Key key_of(uint64_t element) { return element; }

Key key_of(int64_t element) { return static_cast<Key>(element) ^ kTopBit; }

Key key_of(double element) {
  if (std::isnan(element)) return ~Key{0};
  const Key bits = std::bit_cast<Key>(element == 0 ? 0.0 : element);
  return (bits & kTopBit) != 0 ? ~bits : bits | kTopBit;
}

std::vector<Key> keys_of(const Tensor& tensor) {
  std::vector<Key> keys(tensor.count());
  visit_wide(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    const Reader<T> elements(tensor);
    for (int64_t i = 0; i < tensor.count(); ++i) keys[i] = key_of(elements[i]);
  });
  return keys;
}

/// Fills the outputs, whose length along the axis says how many elements to keep.
void sort_lines(const KernelCall& call, int64_t axis, bool descending) {
  const std::vector<Key> keys = keys_of(call.input());
  const AxisSplit from(call.input().dims(), axis);
  const AxisSplit to(call.output().dims(), axis);
  const int64_t bytes = size_of(call.input().dtype());
  // A key with its position is unique, which makes any sort stable.
  std::vector<std::pair<Key, int64_t>> line(from.length);
  for (int64_t before = 0; before < from.outer; ++before) {
    for (int64_t after = 0; after < from.inner; ++after) {
      for (int64_t i = 0; i < from.length; ++i) {
        const Key key = keys[from.offset(before, i, after)];
        line[i] = {descending ? ~key : key, i};
      }
      std::nth_element(line.begin(), line.begin() + to.length, line.end());
      std::sort(line.begin(), line.begin() + to.length);
      for (int64_t i = 0; i < to.length; ++i) {
        const int64_t target = to.offset(before, i, after);
        const int64_t source = from.offset(before, line[i].second, after);
        std::copy_n(call.input().data() + source * bytes, bytes, call.output(0).data() + target * bytes);
        call.output(1).data<int64_t>()[target] = line[i].second;
      }
    }
  }
}

}  // namespace

void sort_plain(const KernelCall& call, const SortAttributes& attributes) {
  sort_lines(call, attributes.axis, attributes.descending);
}

void topk_plain(const KernelCall& call, const TopkAttributes& attributes) {
  sort_lines(call, attributes.axis, attributes.largest);
}

void searchsorted_plain(const KernelCall& call, const SearchsortedAttributes& attributes) {
  const std::vector<Key> sorted = keys_of(call.input(0));
  const std::vector<Key> values = keys_of(call.input(1));
  const int64_t count = call.output().count();
  const int64_t length = call.input(0).dim(-1);
  const int64_t values_per_row = call.input(0).rank() == 1 ? count : call.input(1).dim(-1);
  for (int64_t i = 0; i < count; ++i) {
    const Key* row = sorted.data() + i / values_per_row * length;
    const auto goes_behind = [&](Key key) { return attributes.right ? key <= values[i] : key < values[i]; };
    call.output().data<int64_t>()[i] = std::partition_point(row, row + length, goes_behind) - row;
  }
}

void order_rows_plain(const KernelCall& call) {
  const std::vector<Key> keys = keys_of(call.input());
  const int64_t width = call.input().dim(1);
  const auto row = [&](int64_t index) { return keys.data() + index * width; };
  const std::span order(call.output().data<int64_t>(), call.output().count());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return std::lexicographical_compare(row(a), row(a + 1), row(b), row(b + 1));
  });
}

}  // namespace lockstep::ops
