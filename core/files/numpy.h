#pragma once

#include <string>

#include "core/files/mapped_file.h"
#include "core/files/zip.h"
#include "core/tensors/tensor.h"

namespace lockstep {

/// A `.npy` array in either element order and either byte order. `name` is for messages. Throws bad input
/// where it is malformed, or holds objects, text or records.
Tensor read_npy(const SharedBytes& bytes, const std::string& name);

/// The arrays of a `.npz` file, in its order.
NamedTensors read_npz(const ZipArchive& archive);

}  // namespace lockstep
