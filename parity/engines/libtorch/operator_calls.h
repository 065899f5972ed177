#pragma once

#include <ATen/core/ivalue.h>

#include <optional>
#include <unordered_map>
#include <vector>

#include "converter/program.h"
#include "parity/engines/engine.h"

namespace torch::jit {
struct Operator;
}

namespace lockstep::libtorch {

using IValues = std::vector<c10::IValue>;

/// The tensors and numbers in a value, depth first.
void collect_leaves(const c10::IValue& value, IValues& leaves);

/// Calls a program's operators through PyTorch's boxed dispatcher, widened on request, and shows their results.
class OperatorCalls {
 public:
  OperatorCalls(std::optional<DType> widen_to, c10::Device device);

  c10::Device device() const { return device_; }

  /// Widens a weight or an input that nothing has read yet, and moves it to the device.
  void adopt(const at::Tensor& tensor);

  /// Starts counting intermediates again. `observer` must live until the next call of this.
  void begin_call(const Observer* observer, std::optional<int64_t> squared);
  IValues call(const Instruction& instruction, IValues arguments);
  /// The square of the intermediate that `begin_call` named, taken before anything could change it.
  const at::Tensor& square() const { return square_; }

 private:
  struct Notes {
    /// Keeps the tensor's address from being used again, but not its elements from being freed.
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    /// What it would be in a run that is not widened.
    c10::ScalarType own_dtype;
    int64_t position = -1;
  };
  struct Write {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    int64_t position = -1;
  };

  const torch::jit::Operator& find_operator(const Instruction& instruction);
  Notes& notes_on(const at::Tensor& tensor);
  c10::ScalarType widened(c10::ScalarType dtype) const;
  /// Widens the dtype arguments, and gives the dtype that floating results would have had.
  std::optional<c10::ScalarType> widen_arguments(const Instruction& instruction, IValues& arguments);
  /// A function of integers alone comes out in PyTorch's default dtype. This computes such a `result` again, widened.
  c10::IValue computed_wide(const torch::jit::Operator& op, IValues arguments, const c10::IValue& result);
  c10::IValue widen_result(const c10::IValue& result, std::optional<c10::ScalarType> own_dtype);
  std::vector<int64_t> sources_of(const IValues& arguments);
  void show(const Instruction& instruction, const IValues& arguments, const IValues& results, bool writes);

  std::optional<c10::ScalarType> widen_to_;
  c10::Device device_;
  std::unordered_map<const Instruction*, const torch::jit::Operator*> operators_;
  std::unordered_map<const c10::TensorImpl*, Notes> notes_;
  std::unordered_map<const c10::StorageImpl*, Write> writes_;
  const Observer* observer_ = nullptr;
  int64_t next_position_ = 0;
  std::optional<int64_t> squared_;
  at::Tensor square_;
};

}  // namespace lockstep::libtorch
