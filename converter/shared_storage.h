#pragma once

#include <vector>

#include "converter/program.h"
#include "core/tensors/strided_array.h"

namespace lockstep {

/// Where a tensor's elements lie in the storage that its file keeps it in, which starts at address 0.
StridedArray place_in_storage(const StoredTensor& stored);

/// The program's constants that have elements in common, such as a buffer and its transpose, in groups of `Stored`
/// values. Each overlaps another of its group, and none overlaps one of another group.
std::vector<SourceValues> overlapping_constants(const Program& program);

}  // namespace lockstep
