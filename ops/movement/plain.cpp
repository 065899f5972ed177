#include "ops/plain.h"

#include <algorithm>
#include <cstring>

#include "core/tensors/strided.h"
#include "ops/movement/rules.h"

namespace lockstep::ops {
namespace {

/// Evenly spaced elements within a dense tensor.
struct Box {
  std::byte* first;
  Dims strides;

  Box(const Tensor& tensor, const Dims& starts) : first(tensor.data()), strides(dense_strides(tensor.dims())) {
    for (size_t axis = 0; axis < starts.size(); ++axis) first += starts[axis] * strides[axis] * size_of(tensor.dtype());
  }

  Box(const Tensor& tensor, const Shape& starts, const Shape& steps, const Dims& dims) : Box(tensor, to_dims(starts)) {
    // The step of an axis with one element may be anything, such as the largest integer.
    for (size_t axis = 0; axis < steps.size(); ++axis) strides[axis] *= dims[axis] > 1 ? steps[axis].integer() : 1;
  }
};

void copy_into(const Box& target, const Tensor& source) {
  copy_box(source.dims(), size_of(source.dtype()), source.data(), dense_strides(source.dims()), target.first,
           target.strides);
}

}  // namespace

void cast_plain(const KernelCall& call, const CastAttributes& attributes) {
  convert_elements(call.input().dtype(), call.input().data(), attributes.dtype, call.output().data(),
                   call.output().count());
}

void broadcast_plain(const KernelCall& call, const BroadcastAttributes&) {
  copy_strided(call.input().data(), broadcast_strides(call.input().dims(), call.output().dims()), call.output());
}

void unbroadcast_plain(const KernelCall& call, const UnbroadcastAttributes&) {
  const Dims& dims = call.input().dims();
  const Dims strides = broadcast_strides(call.output().dims(), dims);
  const Reader<double> x(call.input());
  const Writer<double> y(call.output());
  Dims index(dims.size());
  for (int64_t i = 0; i < call.input().count(); ++i, next_index(index, dims)) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < dims.size(); ++axis) offset += index[axis] * strides[axis];
    y[offset] += x[i];
  }
}

void permute_plain(const KernelCall& call, const PermuteAttributes& attributes) {
  const Dims own_strides = dense_strides(call.input().dims());
  Dims strides;
  for (const int64_t axis : attributes.order) strides.push_back(own_strides[axis]);
  copy_strided(call.input().data(), strides, call.output());
}

void slice_plain(const KernelCall& call, const SliceAttributes& attributes) {
  const Box box(call.input(), attributes.starts, attributes.steps, call.output().dims());
  copy_strided(box.first, box.strides, call.output());
}

void splice_plain(const KernelCall& call, const SpliceAttributes& attributes) {
  const Tensor& part = call.input(1);
  std::memcpy(call.output().data(), call.input().data(), call.output().byte_size());
  if (part.count() > 0) copy_into(Box(call.output(), attributes.starts, attributes.steps, part.dims()), part);
}

void pad_plain(const KernelCall& call, const PadAttributes& attributes) {
  const Tensor& x = call.input();
  const Tensor& y = call.output();
  copy_strided(call.input(1).data(), Dims(y.rank(), 0), y);

  Dims source_starts;
  Dims target_starts;
  Dims kept;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = attributes.before[axis].integer();
    if (before <= -x.dim(axis) || before >= y.dim(axis)) return;
    source_starts.push_back(std::max<int64_t>(-before, 0));
    target_starts.push_back(std::max<int64_t>(before, 0));
    kept.push_back(std::min(x.dim(axis) - source_starts.back(), y.dim(axis) - target_starts.back()));
  }
  const Box source(x, source_starts);
  const Box target(y, target_starts);
  copy_box(kept, size_of(x.dtype()), source.first, source.strides, target.first, target.strides);
}

void concat_plain(const KernelCall& call, const ConcatAttributes& attributes) {
  const int64_t axis = normalize_axis(attributes.axis, call.output().rank());
  Dims starts(call.output().rank(), 0);
  for (const Tensor& part : call.inputs()) {
    copy_into(Box(call.output(), starts), part);
    starts[axis] += part.dim(axis);
  }
}

}  // namespace lockstep::ops
