#pragma once

#include <vector>

#include "core/graph/model.h"
#include "core/tensors/strided_array.h"
#include "ops/device.h"

namespace lockstep {

/// Hands what a call has written to its inputs back to the caller, in the caller's own memory.
class WrittenInputs {
 public:
  /// `arrays` say where the caller keeps each of `inputs`. Throws bad input where one that the model writes is
  /// read-only, or shares memory with another input or with itself. With a `device`, all are dense and in its memory.
  WrittenInputs(const Model& model, const std::vector<Tensor>& inputs, const std::vector<StridedArray>& arrays,
                Device* device = nullptr);

  /// Takes `RunResult::written`. Writes all of them or, throwing bad input where one has another type, none. An
  /// input that was left out is passed over.
  void store(const std::vector<Tensor>& written) const;

 private:
  const Model& model_;
  const std::vector<Tensor>& inputs_;
  const std::vector<StridedArray>& arrays_;
  Device* device_;
};

}  // namespace lockstep
