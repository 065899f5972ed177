#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/tensors/tensor.h"

namespace lockstep {

/// One execution of a node whose sizes are concrete. The outputs are allocated, overlap no input, and
/// are not all empty: the runtime skips a node that has nothing to write.
class KernelCall {
 public:
  KernelCall(const Node& node, std::span<const Tensor> inputs, std::span<const Tensor> outputs, void* scratch = nullptr)
      : node_(node), inputs_(inputs), outputs_(outputs), scratch_(scratch) {}

  const Node& node() const { return node_; }
  std::span<const Tensor> inputs() const { return inputs_; }
  /// No tensor where an optional operand was left out.
  const Tensor& input(size_t index = 0) const { return inputs_[index]; }
  std::span<const Tensor> outputs() const { return outputs_; }
  const Tensor& output(size_t index = 0) const { return outputs_[index]; }
  /// `Kernel::scratch_bytes` of the device's memory, aligned like a tensor.
  void* scratch() const { return scratch_; }

 private:
  const Node& node_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  void* scratch_;
};

/// A node made ready for a device. `run` may be called from several threads at once.
struct Kernel {
  std::function<void(const KernelCall&)> run;
  int64_t scratch_bytes = 0;
  /// Which implementation this is, such as "onednn", for reports.
  std::string name;
  /// Constant inputs that the kernel has packed for itself, so the runtime need not bring them to the
  /// device. They reach `run` without their elements.
  std::vector<int> packed_inputs;

  explicit operator bool() const { return static_cast<bool>(run); }
};

/// What kernels derive from constants, such as packed weights. All plans and threads of a model share it.
class WeightCache {
 public:
  WeightCache();
  WeightCache(const WeightCache&) = delete;
  WeightCache& operator=(const WeightCache&) = delete;
  ~WeightCache();

  /// The result of `make`, computed once for these very tensors and this `recipe`, which has to say
  /// everything else that the result depends on. An entry lives as long as someone holds it.
  template <typename T>
  std::shared_ptr<const T> get(const std::vector<Tensor>& sources, const std::string& recipe,
                               const std::function<T()>& make) {
    return std::static_pointer_cast<const T>(
        find_or_make(sources, recipe, [&] { return std::make_shared<const T>(make()); }));
  }

 private:
  struct Entries;

  std::shared_ptr<const void> find_or_make(const std::vector<Tensor>& sources, const std::string& recipe,
                                           const std::function<std::shared_ptr<const void>()>& make);

  std::unique_ptr<Entries> entries_;
};

/// What a device knows when it chooses a kernel. The node's sizes are concrete, its constant inputs have
/// their elements on the host, and it outlives the kernel.
struct KernelSetup {
  const Node& node;
  WeightCache& weights;
  /// Per output. A kernel need not write one that nothing reads.
  std::vector<bool> used_outputs;
};

/// The dtype that the op's `dtypes` speak of.
DType kernel_dtype(const Node& node);

}  // namespace lockstep
