#include "core/tensors/strided_array.h"

#include <algorithm>
#include <vector>

namespace lockstep {
namespace {

/// How far the axes whose strides have this sign lead from the first element, in bytes.
int64_t reach(const StridedArray& array, bool upward) {
  int64_t elements = 0;
  for (size_t axis = 0; axis < array.dims.size(); ++axis) {
    if ((array.strides[axis] > 0) == upward) elements += (array.dims[axis] - 1) * array.strides[axis];
  }
  return elements * array.element_bytes;
}

void add_addresses(const StridedArray& array, size_t axis, intptr_t address, std::vector<intptr_t>& addresses) {
  if (axis == array.dims.size()) return addresses.push_back(address);
  const int64_t step = array.strides[axis] * array.element_bytes;
  for (int64_t i = 0; i < array.dims[axis]; ++i) add_addresses(array, axis + 1, address + i * step, addresses);
}

std::vector<intptr_t> sorted_addresses(const StridedArray& array) {
  std::vector<intptr_t> addresses;
  add_addresses(array, 0, array.address, addresses);
  if (!std::ranges::is_sorted(addresses)) std::ranges::sort(addresses);
  return addresses;
}

/// Whether each axis steps past all that the axes within it cover, as in any slice of a dense array.
bool nests(const StridedArray& array) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < array.dims.size(); ++axis) {
    if (array.dims[axis] > 1) axes.emplace_back(std::abs(array.strides[axis]), array.dims[axis]);
  }
  std::ranges::sort(axes);
  int64_t covered = 1;
  for (const auto& [stride, size] : axes) {
    if (stride < covered) return false;
    covered += (size - 1) * stride;
  }
  return true;
}

}  // namespace

StridedArray StridedArray::of(const Tensor& tensor) {
  return {reinterpret_cast<intptr_t>(tensor.data()), size_of(tensor.dtype()), tensor.dims(),
          dense_strides(tensor.dims())};
}

intptr_t StridedArray::begin() const { return element_count(dims) == 0 ? address : address + reach(*this, false); }

intptr_t StridedArray::end() const {
  return element_count(dims) == 0 ? address : address + reach(*this, true) + element_bytes;
}

bool overlap(const StridedArray& a, const StridedArray& b) {
  if (std::max(a.begin(), b.begin()) >= std::min(a.end(), b.end())) return false;
  if (a.address == b.address) return true;
  const std::vector<intptr_t> of_a = sorted_addresses(a);
  auto next = of_a.begin();
  for (const intptr_t address : sorted_addresses(b)) {
    while (next != of_a.end() && *next + a.element_bytes <= address) ++next;
    if (next != of_a.end() && *next < address + b.element_bytes) return true;
  }
  return false;
}

bool overlaps_itself(const StridedArray& array) {
  if (element_count(array.dims) == 0 || nests(array)) return false;
  const std::vector<intptr_t> addresses = sorted_addresses(array);
  return std::ranges::adjacent_find(addresses) != addresses.end();
}

}  // namespace lockstep
