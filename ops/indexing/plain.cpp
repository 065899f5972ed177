#include "ops/plain.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/indexing/rules.h"

namespace lockstep::ops {
namespace {

using Combine = ScatterAttributes::Combine;

const int64_t* checked_indices(const Tensor& index, int64_t size) {
  const int64_t* positions = index.data<int64_t>();
  for (int64_t i = 0; i < index.count(); ++i) {
    if (positions[i] < 0 || positions[i] >= size) {
      throw Error::bad_input("index {} is out of range for an axis of size {}", positions[i], size);
    }
  }
  return positions;
}

/// Calls `visit(place in x, place in the taken tensor)` for the first element of each slice that `take` reads.
template <typename Visit>
void for_each_slice(const AxisSplit& split, const Tensor& index, const Visit& visit) {
  const int64_t* positions = checked_indices(index, split.length);
  for (int64_t before = 0; before < split.outer; ++before) {
    for (int64_t i = 0; i < index.count(); ++i) {
      visit(split.offset(before, positions[i], 0), (before * index.count() + i) * split.inner);
    }
  }
}

/// Calls `visit(place in x, place in index)` for each element that `gather` reads.
template <typename Visit>
void for_each_element(const Tensor& x, const Tensor& index, int64_t axis, const Visit& visit) {
  const AxisSplit whole(x.dims(), axis);
  const int64_t* positions = checked_indices(index, whole.length);
  int64_t i = 0;
  for (int64_t before = 0; before < whole.outer; ++before) {
    for (int64_t along = index.dim(axis); along > 0; --along) {
      for (int64_t after = 0; after < whole.inner; ++after, ++i) visit(whole.offset(before, positions[i], after), i);
    }
  }
}

template <typename T>
T combined(Combine combine, T present, T update) {
  // Integers wrap, which C++ defines for the unsigned ones alone.
  using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (combine) {
    case Combine::Add: return static_cast<T>(static_cast<Ring>(present) + static_cast<Ring>(update));
    case Combine::Mul: return static_cast<T>(static_cast<Ring>(present) * static_cast<Ring>(update));
    case Combine::Min: return update < present || std::isnan(update) ? update : present;
    case Combine::Max: return update > present || std::isnan(update) ? update : present;
    default: return update;
  }
}

/// A complex tensor as its parts along a new last axis; any other as it is.
Tensor parts_of(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  Dims dims = tensor.dims();
  dims.push_back(2);
  return {real_dtype(tensor.dtype()), dims, tensor.data()};
}

void accumulate_slices(const Tensor& x, const Tensor& index, const Tensor& updates, int64_t axis,
                       const Tensor& output) {
  const AxisSplit split(x.dims(), axis);
  visit_wide(x.dtype(), [&]<typename T>(std::type_identity<T>) {
    const Reader<T> terms(updates);
    const Writer<T> y(output);
    convert_elements(x.dtype(), x.data(), dtype_of<T>(), y.data(), x.count());
    for_each_slice(split, index, [&](int64_t place, int64_t from) {
      for (int64_t i = 0; i < split.inner; ++i) y[place + i] = combined(Combine::Add, y[place + i], terms[from + i]);
    });
  });
}

}  // namespace

void wrap_index_plain(const KernelCall& call, const WrapIndexAttributes& attributes) {
  const int64_t size = attributes.size.integer();
  const int64_t lowest = is_unsigned(call.input().dtype()) ? 0 : -size;
  const Reader<int64_t> index(call.input());
  for (int64_t i = 0; i < call.input().count(); ++i) {
    if (index[i] < lowest || index[i] >= size) {
      throw Error::bad_input("index {} is out of range for an axis of size {}", index[i], size);
    }
    call.output().data<int64_t>()[i] = index[i] < 0 ? index[i] + size : index[i];
  }
}

void take_plain(const KernelCall& call, const TakeAttributes& attributes) {
  const AxisSplit split(call.input().dims(), attributes.axis);
  const int64_t bytes = size_of(call.input().dtype());
  for_each_slice(split, call.input(1), [&](int64_t place, int64_t to) {
    std::memcpy(call.output().data() + to * bytes, call.input().data() + place * bytes, split.inner * bytes);
  });
}

void put_plain(const KernelCall& call, const PutAttributes& attributes) {
  const Tensor& x = call.input();
  const int64_t axis = normalize_axis(attributes.axis, x.rank());
  if (attributes.accumulate) {
    accumulate_slices(parts_of(x), call.input(1), parts_of(call.input(2)), axis, parts_of(call.output()));
    return;
  }
  const AxisSplit split(x.dims(), axis);
  const int64_t bytes = size_of(x.dtype());
  std::memcpy(call.output().data(), x.data(), x.byte_size());
  for_each_slice(split, call.input(1), [&](int64_t place, int64_t from) {
    std::memcpy(call.output().data() + place * bytes, call.input(2).data() + from * bytes, split.inner * bytes);
  });
}

void gather_plain(const KernelCall& call, const GatherAttributes& attributes) {
  const int64_t bytes = size_of(call.input().dtype());
  for_each_element(call.input(), call.input(1), attributes.axis, [&](int64_t place, int64_t i) {
    std::memcpy(call.output().data() + i * bytes, call.input().data() + place * bytes, bytes);
  });
}

void scatter_plain(const KernelCall& call, const ScatterAttributes& attributes) {
  const Tensor& x = call.input();
  visit_wide(x.dtype(), [&]<typename T>(std::type_identity<T>) {
    const Reader<T> updates(call.input(2));
    const Writer<T> y(call.output());
    convert_elements(x.dtype(), x.data(), dtype_of<T>(), y.data(), x.count());
    for_each_element(x, call.input(1), attributes.axis,
                     [&](int64_t place, int64_t i) { y[place] = combined(attributes.combine, y[place], updates[i]); });
  });
}

void count_true_plain(const KernelCall& call) {
  const uint8_t* mask = call.input().data<uint8_t>();
  *call.output().data<int64_t>() = call.input().count() - std::count(mask, mask + call.input().count(), 0);
}

void nonzero_plain(const KernelCall& call, const NonzeroAttributes&) {
  const Tensor& mask = call.input();
  int64_t* row = call.output().data<int64_t>();
  int64_t* const end = row + call.output().count();
  Dims index(mask.rank());
  for (int64_t i = 0; i < mask.count() && row != end; ++i, next_index(index, mask.dims())) {
    if (mask.data<uint8_t>()[i] != 0) row = std::copy(index.begin(), index.end(), row);
  }
  std::fill(row, end, -1);
}

}  // namespace lockstep::ops
