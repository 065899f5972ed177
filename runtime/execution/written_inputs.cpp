#include "runtime/execution/written_inputs.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "core/tensors/strided.h"

namespace lockstep {
namespace {

/// Has the kernel add 0 to the word there, which changes nothing and fails where a write of ours would crash.
bool is_writable(intptr_t address) {
  int32_t unused = 0;
  const intptr_t word = address - address % intptr_t{sizeof(int32_t)};
  constexpr int kAddZero = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0);
  return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, nullptr, word, kAddZero) >= 0 || errno != EFAULT;
}

Error refusal(const ModelInput& input, std::string_view reason) {
  return Error::bad_input("the model writes to its input '{}', but {}", printable(input.name), reason);
}

}  // namespace

WrittenInputs::WrittenInputs(const Model& model, const std::vector<Tensor>& inputs,
                             const std::vector<StridedArray>& arrays, Device* device)
    : model_(model), inputs_(inputs), arrays_(arrays), device_(device) {
  // The run itself says what is wrong with another number of inputs.
  if (inputs.size() != model.inputs.size()) return;
  for (const size_t position : model.written) {
    const StridedArray& array = arrays.at(position);
    if (!inputs[position] || inputs[position].count() == 0) continue;
    const auto refuse = [&](std::string_view reason) {
      return refusal(model.inputs[position], reason).add_line("Pass a copy of it.");
    };
    if (device == nullptr && (!is_writable(array.begin()) || !is_writable(array.end() - 1)))
      throw refuse("its memory is read-only");
    if (overlaps_itself(array)) throw refuse("several of its elements are one in memory");
    for (size_t other = 0; other < inputs.size(); ++other) {
      if (other == position || !inputs[other] || !overlap(array, arrays.at(other))) continue;
      throw refuse(format_text("it shares memory with the input '{}'", printable(model.inputs[other].name)));
    }
  }
}

void WrittenInputs::store(const std::vector<Tensor>& written) const {
  for (size_t i = 0; i < written.size(); ++i) {
    const size_t position = model_.written[i];
    if (!inputs_[position]) continue;
    if (written[i].dims() == inputs_[position].dims() && written[i].dtype() == inputs_[position].dtype()) continue;
    throw refusal(model_.inputs[position], format_text("{} does not fit into {}", written[i], inputs_[position]));
  }
  for (size_t i = 0; i < written.size(); ++i) {
    if (!inputs_[model_.written[i]] || written[i].count() == 0) continue;
    const StridedArray& array = arrays_[model_.written[i]];
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void* const target = reinterpret_cast<void*>(array.address);
    if (target == written[i].data()) continue;
    if (device_ == nullptr) {
      copy_box(array.dims, array.element_bytes, written[i].data(), dense_strides(array.dims), target, array.strides);
    } else {
      device_->copy(written[i].data(), target, written[i].byte_size());
      device_->synchronize();
    }
  }
}

}  // namespace lockstep
