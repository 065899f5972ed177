#include "parity/engines/libtorch/state_watch.h"

#include <ATen/ScalarOps.h>

#include "converter/torch/libtorch.h"
#include "core/files/checksum.h"

namespace lockstep::libtorch {
namespace {

bool is_dense_tensor(const c10::IValue& value) {
  if (!value.isTensor()) return false;
  const at::Tensor& tensor = value.toTensor();
  return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized();
}

/// Lists tensors, numbers and texts by path. What is reached twice goes under its first name.
class Leaves {
 public:
  explicit Leaves(const std::vector<NamedValue>& roots) {
    for (const NamedValue& root : roots) add(root.name, root.value);
  }

  const std::vector<NamedValue>& list() const { return leaves_; }

 private:
  void add(const std::string& path, const c10::IValue& value) {
    if (value.isPtrType() && !value.isString() && !seen_.insert(value.internalToPointer()).second) return;
    const auto add_part = [&](const std::string& step, const c10::IValue& part) {
      add(path.empty() ? step : path + "." + step, part);
    };
    if (is_dense_tensor(value) || value.isScalar() || value.isString()) {
      leaves_.push_back({path, value});
    } else if (value.isObject()) {
      const c10::ivalue::Object& object = value.toObjectRef();
      for (size_t i = 0; i < object.slots().size(); ++i)
        add_part(object.type()->getAttributeName(i), object.getSlot(i));
    } else if (value.isGenericDict()) {
      for (const auto& entry : value.toGenericDict())
        add_part(entry.key().isString() ? entry.key().toStringRef() : c10::str(entry.key()), entry.value());
    } else if (value.isList() || value.isTuple()) {
      const auto items = value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
      for (size_t i = 0; i < items.size(); ++i) add_part(to_string(i), items[i]);
    }
  }

  std::set<const void*> seen_;
  std::vector<NamedValue> leaves_;
};

}  // namespace

Tensor copy_out(const c10::IValue& leaf) {
  if (leaf.isScalar()) return from_aten(c10::scalar_to_tensor(leaf.toScalar())).clone();
  return leaf.isTensor() && leaf.toTensor().defined() ? from_aten(leaf.toTensor().detach()).clone() : Tensor();
}

StateWatch::StateWatch(const std::vector<NamedValue>& roots) {
  constexpr int64_t kLargeBytes = 1 << 16;
  const Leaves leaves(roots);
  for (const NamedValue& leaf : leaves.list()) {
    if (leaf.value.isTensor() && static_cast<int64_t>(leaf.value.toTensor().nbytes()) > kLargeBytes)
      large_.insert(leaf.name);
    initial_[leaf.name] = fingerprint(leaf);
  }
}

std::string StateWatch::fingerprint(const NamedValue& leaf) const {
  if (!leaf.value.isTensor()) return c10::str(leaf.value);
  const at::Tensor& tensor = leaf.value.toTensor();
  if (large_.contains(leaf.name)) return c10::str(tensor.const_data_ptr(), tensor.sizes(), tensor._version());
  const Tensor dense = from_aten(tensor.detach());
  return to_string(dense) + checksum_of({dense.data<char>(), static_cast<size_t>(dense.byte_size())});
}

void StateWatch::report(const std::vector<NamedValue>& roots, EngineResult& result) {
  const Leaves leaves(roots);
  size_t known = 0;
  // A write shows in every view of a buffer, and is one change all the same.
  std::set<const void*> storages;
  for (const NamedValue& leaf : leaves.list()) {
    const auto initial = initial_.find(leaf.name);
    known += initial != initial_.end() ? 1 : 0;
    if (initial == initial_.end() || initial->second != fingerprint(leaf)) changed_.insert(leaf.name);
    if (!changed_.contains(leaf.name)) continue;
    if (leaf.value.isString()) {
      result.has_hidden_state = true;
    } else if (!leaf.value.isTensor() || storages.insert(leaf.value.toTensor().storage().data()).second) {
      result.state.push_back({leaf.name, copy_out(leaf.value)});
    }
  }
  if (known < initial_.size()) result.has_hidden_state = true;
}

}  // namespace lockstep::libtorch
