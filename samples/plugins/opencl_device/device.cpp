#include <algorithm>
#include <mutex>

#include "mappings/plugin.h"
#include "ops/plain.h"
#include "ops/reduction/ops.h"
#include "queue.h"

// A device with four ops: `reciprocal`, the `mul` and `neg` that its gradient is made of, and `mean`.
namespace samples {
namespace {

using namespace lockstep;

constexpr size_t kHighestRank = 8;

constexpr std::string_view kKernels = R"(
/* The offset of element i of a box, whose axes come innermost first. */
long offset_of(long i, long8 sizes, long8 strides) {
  long size[8], stride[8], offset = 0;
  vstore8(sizes, 0, size);
  vstore8(strides, 0, stride);
  for (int axis = 0; axis < 8; i /= size[axis++]) offset += i % size[axis] * stride[axis];
  return offset;
}

kernel void reciprocal(global T* x, global T* y, long count) {
  long i = get_global_id(0);
  if (i < count) STORE(1 / LOAD(i, x), i, y);
}

kernel void neg(global T* x, global T* y, long count) {
  long i = get_global_id(0);
  if (i < count) STORE(-LOAD(i, x), i, y);
}

kernel void mul(global T* a, global T* b, global T* y, long8 sizes, long8 a_strides, long8 b_strides, long count) {
  long i = get_global_id(0);
  if (i < count) STORE(LOAD(offset_of(i, sizes, a_strides), a) * LOAD(offset_of(i, sizes, b_strides), b), i, y);
}

kernel void mean(global T* x, global T* y, long8 kept, long8 reduced, long8 strides, long count) {
  long i = get_global_id(0);
  if (i >= count) return;
  long first = offset_of(i, kept, strides);
  long terms = reduced.s0 * reduced.s1 * reduced.s2 * reduced.s3 * reduced.s4 * reduced.s5 * reduced.s6 * reduced.s7;
  double sum = 0;
  for (long term = 0; term < terms; ++term) sum += LOAD(first + offset_of(term, reduced, strides), x);
  STORE(sum / terms, i, y);
}
)";

std::string source_for(DType dtype) {
  constexpr std::string_view kHalf = "#define T half\n#define LOAD vload_half\n#define STORE vstore_half\n";
  constexpr std::string_view kOther = "#define T {}\n#define LOAD(i, p) p[i]\n#define STORE(v, i, p) p[i] = v\n";
  return format_text(size_of(dtype) == 2 ? kHalf : kOther, dtype == DType::F32 ? "float" : "double").append(kKernels);
}

cl_long8 innermost_first(const Dims& values) {
  cl_long8 list = {{1, 1, 1, 1, 1, 1, 1, 1}};
  std::copy(values.rbegin(), values.rend(), list.s);
  return list;
}

/// The sizes and strides that a node's kernel takes.
std::vector<cl_long8> lists_for(const Node& node) {
  if (node.is("mul")) {
    const Dims dims = node.output().dims();
    return {innermost_first(dims), innermost_first(ops::broadcast_strides(node.input(0).dims(), dims)),
            innermost_first(ops::broadcast_strides(node.input(1).dims(), dims))};
  }
  if (!node.is("mean")) return {};
  Dims kept = node.input().dims();
  Dims reduced(kept.size(), 1);
  for (const int64_t axis : normalize_axes(ops::MeanAttributes::of(node).axes, node.input().rank()))
    std::swap(kept[axis], reduced[axis]);
  return {innermost_first(kept), innermost_first(reduced), innermost_first(dense_strides(node.input().dims()))};
}

class OpenClDevice final : public Device {
 public:
  explicit OpenClDevice(const DeviceOptions& options) : queue_(options.index) {}

  std::string name() const override { return "opencl"; }
  std::string description() const override { return "OpenCL on " + queue_.device_name(); }
  bool is_host() const override { return false; }

  DTypeSet dtypes(const OpDef& op) const override {
    const bool has_op = op.name == "reciprocal" || op.name == "neg" || op.name == "mul" || op.name == "mean";
    return has_op ? DTypeSet{DType::F16, DType::F32, DType::F64} : DTypeSet();
  }

  Kernel prepare(const KernelSetup& setup) override {
    const Node& node = setup.node;
    if (!dtypes(node.op()).contains(kernel_dtype(node))) return {};
    if (std::max(node.input().shape().size(), node.output().shape().size()) > kHighestRank) return {};
    const auto run = [this, source = source_for(kernel_dtype(node)), lists = lists_for(node)](const KernelCall& call) {
      std::vector<void*> tensors;
      for (const Tensor& input : call.inputs()) tensors.push_back(input.data());
      tensors.push_back(call.output().data());
      queue_.launch(source, call.node().op().name, tensors, lists, call.output().count());
    };
    return {.run = run, .name = "opencl"};
  }

  std::shared_ptr<void> allocate(int64_t bytes) override { return queue_.allocate(bytes); }
  void upload(const void* host, void* device, int64_t bytes) override { queue_.copy(host, device, bytes); }
  void download(const void* device, void* host, int64_t bytes) override { queue_.copy(device, host, bytes); }
  void copy(const void* source, void* target, int64_t bytes) override { queue_.copy(source, target, bytes); }
  void synchronize() override { queue_.finish(); }

  /// Runs take turns, since they share the queue.
  void enter(const std::function<void()>& work) override {
    const std::lock_guard lock(mutex_);
    work();
  }

 private:
  Queue queue_;
  std::recursive_mutex mutex_;
};

}  // namespace
}  // namespace samples

lockstep::Plugin lockstep_plugin() {
  return {.name = "opencl_device", .install = [](lockstep::PluginHost& host) {
            host.add_device("opencl",
                            [](const auto& options) { return std::make_shared<samples::OpenClDevice>(options); });
          }};
}
