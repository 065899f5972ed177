#pragma once

#include <string>

#include "core/files/zip.h"
#include "core/tensor.h"

// PyTorch's pickles of tensors. Only containers and tensors are understood, so reading one runs no code.
namespace lockstep {

/// The tensors in an archive's `NAME.pkl`, whose storages lie in `NAME/`, named by their paths; "0" where it is one
/// tensor. Without `with_elements` they have types alone. Throws bad input on an instance of any other class.
NamedTensors read_pickled_tensors(const ZipArchive& archive, const std::string& name, bool with_elements = true);

/// The dense tensor at `offset` and `strides` in a storage, not copied where it is dense there too. Throws bad input
/// where it reaches outside.
Tensor tensor_in_storage(const SharedBytes& storage, DType dtype, const Dims& dims, const Dims& strides,
                         int64_t offset);

/// Whether a tensor with these strides is contiguous, in PyTorch's sense.
bool is_row_major(const Dims& dims, const Dims& strides);

}  // namespace lockstep
