#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/program.h"
#include "core/graph/input_spec.h"

namespace lockstep {

/// A leaf of a program's arguments, which holds either a tensor input or a plain value.
struct InputSlot {
  std::string path;
  size_t parameter = 0;
  std::optional<TensorSpec> tensor;
  std::optional<SourceValue> plain;
};

/// Fills every leaf from the specs, else from the given tensors, else from the file and its defaults, and appends
/// the conditions that the file puts on the sizes. Throws bad input where a leaf is left over or does not fit.
std::vector<InputSlot> fill_input_slots(const Program& program, const std::vector<InputSpec>& specs,
                                        const NamedTensors& given, std::vector<Expr>& size_conditions);

}  // namespace lockstep
