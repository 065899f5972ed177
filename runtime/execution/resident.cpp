#include "runtime/execution/resident.h"

#include <atomic>
#include <cstring>
#include <numeric>

#include "core/tensors/stretchable.h"
#include "core/tensors/strided.h"
#include "ops/build.h"
#include "ops/decoding/ops.h"

namespace lockstep {
namespace {

/// Up to this size the host copies a tensor faster than it prepares a kernel to do so.
constexpr int64_t kSmallBytes = 32 << 10;

/// Copies the first `dims` elements along each axis.
void copy_corner(const Dims& dims, const Tensor& from, const Tensor& to) {
  copy_box(dims, size_of(to.dtype()), from.data(), dense_strides(from.dims()), to.data(), dense_strides(to.dims()));
}

/// Changes the room of a tensor that has some, if it is the run's own and that needs no other memory.
bool stretch_own(Resident& resident, int64_t room) {
  return resident.access == Resident::Access::Own && stretch(resident.tensor, *resident.axis, resident.length, room);
}

}  // namespace

Dims Resident::dims() const {
  Dims dims = tensor.dims();
  if (axis) dims[*axis] = length;
  return dims;
}

bool Resident::is_last_reference() const {
  const bool is_last = tensor.owner().use_count() == 1;
  // A fork that has let go of it on another thread has finished reading it.
  std::atomic_thread_fence(std::memory_order_acquire);
  return is_last;
}

void run_in_memory_of(Device& device, const Node& node, const std::vector<Tensor>& inputs, const Tensor& output) {
  WeightCache weights;
  const Kernel kernel = device.prepare({node, weights, {true}});
  if (kernel) {
    const std::shared_ptr<void> scratch = kernel.scratch_bytes > 0 ? device.allocate(kernel.scratch_bytes) : nullptr;
    return kernel.run(KernelCall(node, inputs, {&output, 1}, scratch.get()));
  }
  std::vector<Tensor> operands;
  for (const Tensor& input : inputs) operands.push_back(device.to_host(input));
  const Tensor result(output.dtype(), output.dims());
  node.op().plain_kernel(KernelCall(node, operands, {&result, 1}));
  device.upload(result.data(), output.data(), result.byte_size());
}

Resident ResidentMover::to_device(Resident resident) const {
  if (device_.is_host() || !resident.on_host) return resident;
  return {device_.to_device(resident.tensor), false, Resident::Access::Own, resident.axis, resident.length};
}

Resident ResidentMover::to_host(Resident resident) const {
  resident = trimmed(std::move(resident));
  return resident.on_host ? resident : Resident{device_.to_host(resident.tensor), true, Resident::Access::Own};
}

Resident ResidentMover::trimmed(Resident resident) const {
  const Dims dims = resident.axis ? resident.dims() : Dims();
  if (!resident.axis || dims == resident.tensor.dims()) {
    resident.axis.reset();
    return resident;
  }
  if (stretch_own(resident, resident.length)) return {resident.tensor, resident.on_host, Resident::Access::Own};
  Device& side = side_of(resident);
  const Tensor filled = side.make_tensor(resident.tensor.dtype(), dims);
  if (resident.on_host && filled.byte_size() <= kSmallBytes) {
    if (filled.count() > 0) copy_corner(dims, resident.tensor, filled);
  } else if (filled.count() > 0) {
    Graph graph;
    const Value part = ops::narrowed(graph.parameter(type_of(resident.tensor)), *resident.axis, 0, resident.length);
    run_in_memory_of(side, *part.producer(), {resident.tensor}, filled);
  }
  return {filled, resident.on_host, Resident::Access::Own};
}

Resident ResidentMover::resized(Resident resident, const Dims& dims, std::optional<int64_t> axis) const {
  if (resident.axis == axis && resident.tensor.dims() == dims) return resident;
  // What outgrows its room within a run is likely to do so again.
  const bool regrows = axis && resident.axis == axis && resident.access == Resident::Access::Own;
  if (regrows && stretch_own(resident, dims[*axis])) return resident;
  resident = trimmed(std::move(resident));
  if (!axis || resident.tensor.dims() == dims) return resident;
  const bool is_small = element_count(dims) * size_of(resident.tensor.dtype()) <= kSmallBytes;
  if (!is_small) resident = to_device(std::move(resident));
  const Tensor& filled = resident.tensor;
  Device& side = side_of(resident);
  const Tensor roomy = regrows && !is_small && side.is_host() ? make_stretchable(filled.dtype(), dims)
                                                              : side.make_tensor(filled.dtype(), dims);
  if (resident.on_host && is_small) {
    std::memset(roomy.data(), 0, roomy.byte_size());
    if (filled.count() > 0) copy_corner(filled.dims(), filled, roomy);
  } else if (filled.count() > 0) {
    // The spare room is left untouched, and so takes no memory on the host until it is used.
    const Tensor index(DType::I64, {filled.dim(*axis)});
    std::iota(index.data<int64_t>(), index.data<int64_t>() + index.count(), 0);
    Graph graph;
    const auto stand_in = [&](const Tensor& tensor) { return graph.parameter(type_of(tensor)); };
    const Value y = ops::overwrite(stand_in(roomy), stand_in(index), stand_in(filled), {.axis = *axis, .spare = true});
    run_in_memory_of(side, *y.producer(), {roomy, side.to_device(index), filled}, roomy);
  }
  return {roomy, resident.on_host, Resident::Access::Own, axis, filled.dim(*axis)};
}

Resident ResidentMover::copy_of(Resident resident) const {
  Device& side = side_of(resident);
  const Tensor copy = side.make_tensor(resident.tensor.dtype(), resident.tensor.dims());
  if (copy.count() > 0) side.copy(resident.tensor.data(), copy.data(), copy.byte_size());
  return {copy, resident.on_host, Resident::Access::Own, resident.axis, resident.length};
}

void ResidentMover::copy_rows(Resident& resident, const std::vector<int64_t>& sources) const {
  if (resident.tensor.count() == 0) return;
  if (!resident.is_last_reference()) resident = copy_of(resident);
  auto* const data = static_cast<std::byte*>(resident.tensor.data());
  const int64_t bytes = resident.tensor.byte_size() / resident.tensor.dim(0);
  for (int64_t row = 0; row < std::ssize(sources); ++row) {
    if (sources[row] != row) side_of(resident).copy(data + sources[row] * bytes, data + row * bytes, bytes);
  }
}

Resident ResidentMover::adopt(const Tensor& tensor) const {
  return device_.is_host() || !is_floating(tensor.dtype()) ? copy_of({tensor}) : to_device({tensor});
}

}  // namespace lockstep
