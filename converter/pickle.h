#pragma once

#include <string>

#include "core/files/zip.h"
#include "mappings/source_value.h"

// PyTorch's pickles of tensors. Only containers and tensors are understood, so reading one runs no code.
namespace lockstep {

/// The tensors in an archive's `NAME.pkl`, whose storages lie in `NAME/`, named by their paths; "0" where it is one
/// tensor. Without `with_elements` they have types alone. Throws bad input on an instance of any other class.
NamedTensors read_pickled_tensors(const ZipArchive& archive, const std::string& name, bool with_elements = true);

/// The same with their strides and their places in the storages.
std::vector<StoredTensor> read_stored_tensors(const ZipArchive& archive, const std::string& name);

/// The same where a tensor subclass, such as torchao's, stands for the tensors among its attributes.
std::vector<StoredTensor> read_inner_tensors(const ZipArchive& archive, const std::string& name);

/// The tensor at `offset` and `strides` in a storage, not copied where it is dense there. Throws bad input where it
/// reaches outside.
StoredTensor tensor_in_storage(const SharedBytes& storage, const std::string& storage_name, DType dtype,
                               const Dims& dims, const Dims& strides, int64_t offset);

}  // namespace lockstep
