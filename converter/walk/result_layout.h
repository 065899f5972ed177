#pragma once

#include <memory>
#include <vector>

#include "converter/program.h"
#include "mappings/call.h"
#include "mappings/source_tensor.h"

namespace lockstep::walk {

/// Gives an operator's new result the strides that PyTorch gives it, or marks them as unknown.
void lay_out(SourceTensor& result, const Instruction& instruction, const Call& call,
             const std::vector<std::shared_ptr<SourceTensor>>& operands);

}  // namespace lockstep::walk
