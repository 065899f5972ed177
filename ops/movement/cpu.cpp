#include "ops/cpu/box.h"
#include "ops/cpu/kernels.h"
#include "ops/movement/ops.h"
#include "ops/plain.h"

namespace lockstep::cpu {
namespace {

/// A tensor's elements from `offset` on, in the order that `strides` give.
struct Layout {
  Dims strides;
  int64_t offset = 0;
};

Layout dense_layout(Value value) { return {dense_strides(value.dims())}; }

Layout sliced_layout(Value value, const Dims& starts, const Dims& steps) {
  Layout layout = dense_layout(value);
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    layout.offset += starts[axis] * layout.strides[axis];
    // A step that is never taken may be as large as any integer.
    layout.strides[axis] *= std::clamp(steps[axis], -value.dims()[axis], value.dims()[axis]);
  }
  return layout;
}

/// Every op here is a few boxes, copied in turn from its inputs to its output.
class Moves {
 public:
  explicit Moves(const Request& request)
      : threads_(request.threads), vectors_(request.vectors), bytes_(size_of(request.node.output().dtype())) {}

  Moves& add(size_t input, const Dims& dims, const Layout& from, const Layout& to) {
    if (element_count(dims) == 0) return *this;
    moves_.push_back(
        {input, from.offset * bytes_, to.offset * bytes_, BoxCopy(dims, bytes_, from.strides, to.strides, vectors_)});
    return *this;
  }

  Kernel kernel() const { return {.run = *this, .name = "copy"}; }

  void operator()(const KernelCall& call) const {
    for (const Move& move : moves_) {
      move.box.run(call.input(move.input).data() + move.from, call.output().data() + move.to, threads_);
    }
  }

 private:
  struct Move {
    size_t input;
    int64_t from;
    int64_t to;
    BoxCopy box;
  };

  Threads threads_;
  const VectorKernels* vectors_;
  int64_t bytes_;
  std::vector<Move> moves_;
};

Kernel gather_from(const Request& request, const Layout& source) {
  const Value y = request.node.output();
  return Moves(request).add(0, y.dims(), source, dense_layout(y)).kernel();
}

Kernel permute(const Request& request) {
  const Dims strides = dense_strides(request.node.input().dims());
  Layout source;
  for (const int64_t axis : ops::PermuteAttributes::of(request.node).order) {
    source.strides.push_back(strides[normalize_axis(axis, std::ssize(strides))]);
  }
  return gather_from(request, source);
}

Kernel broadcast(const Request& request) {
  return gather_from(request, {ops::broadcast_strides(request.node.input().dims(), request.node.output().dims())});
}

Kernel slice(const Request& request) {
  const auto attributes = ops::SliceAttributes::of(request.node);
  return gather_from(request,
                     sliced_layout(request.node.input(), to_dims(attributes.starts), to_dims(attributes.steps)));
}

Kernel splice(const Request& request) {
  const auto attributes = ops::SpliceAttributes::of(request.node);
  const Value x = request.node.input(0);
  const Value part = request.node.input(1);
  return Moves(request)
      .add(0, x.dims(), dense_layout(x), dense_layout(x))
      .add(1, part.dims(), dense_layout(part), sliced_layout(x, to_dims(attributes.starts), to_dims(attributes.steps)))
      .kernel();
}

Kernel pad(const Request& request) {
  const Dims before = to_dims(ops::PadAttributes::of(request.node).before);
  const Value x = request.node.input();
  const Value y = request.node.output();
  Layout from = dense_layout(x);
  Layout to = dense_layout(y);
  Dims kept(x.rank());
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    const int64_t cut = std::clamp<int64_t>(-before[axis], 0, x.dims()[axis]);
    const int64_t gap = std::clamp<int64_t>(before[axis], 0, y.dims()[axis]);
    kept[axis] = std::min(x.dims()[axis] - cut, y.dims()[axis] - gap);
    from.offset += cut * from.strides[axis];
    to.offset += gap * to.strides[axis];
  }
  return Moves(request).add(1, y.dims(), {Dims(y.rank(), 0)}, dense_layout(y)).add(0, kept, from, to).kernel();
}

Kernel concat(const Request& request) {
  const Value y = request.node.output();
  const int64_t axis = normalize_axis(ops::ConcatAttributes::of(request.node).axis, y.rank());
  Moves moves(request);
  Layout to = dense_layout(y);
  for (size_t i = 0; i < request.node.inputs().size(); ++i) {
    const Value part = request.node.input(i);
    moves.add(i, part.dims(), dense_layout(part), to);
    to.offset += part.dims()[axis] * to.strides[axis];
  }
  return moves.kernel();
}

}  // namespace

void add_movement_kernels(KernelTable& table) {
  table.add(ops::permute_op(), {permute});
  table.add(ops::broadcast_op(), {broadcast});
  table.add(ops::slice_op(), {slice});
  table.add(ops::splice_op(), {splice});
  table.add(ops::pad_op(), {pad});
  table.add(ops::concat_op(), {concat});
}

}  // namespace lockstep::cpu
