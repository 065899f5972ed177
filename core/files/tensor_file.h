#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/files/mapped_file.h"
#include "core/graph/model.h"

namespace lockstep {

/// The tensors of a safetensors, `.npy` or `.npz` file, told apart by content. A `.npy` array has the key
/// "0". Throws bad input for any other file; the converter reads ONNX tensors and `torch.save` files.
NamedTensors read_tensor_file(const MappedFile& file);

/// The position that a key such as "1" or "arr_1" stands for.
std::optional<size_t> position_of_key(std::string_view key);

/// The tensors in the order of `names`. A key is one of the names, or else a position. `noun` ("input",
/// "output") is for messages. Throws bad input where a name gets no tensor or two, or a key fits none.
std::vector<Tensor> match_by_key(const NamedTensors& tensors, const std::vector<std::string>& names,
                                 std::string_view noun);

/// `match_by_key` for a model's inputs, which also reads F64 with a last axis of 2 as c128 where the input
/// is that. Dtypes and sizes are for the run to check.
std::vector<Tensor> match_inputs(const NamedTensors& tensors, const std::vector<ModelInput>& inputs);

/// The same for a model's state. Throws bad input where a dtype or a rank is not the variable's.
std::vector<Tensor> match_state(const NamedTensors& tensors, const std::vector<StateVariable>& variables);

/// `tensor` as c128 where that is `wanted` and it is stored as F64 with a last axis of 2; else unchanged.
Tensor restore_complex(const Tensor& tensor, DType wanted);

}  // namespace lockstep
