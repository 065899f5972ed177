#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "converter/onnx/records.h"

// Changes that let ONNX Runtime load a copy of a model from memory, and leave its meaning as it is.
namespace lockstep::onnx {

/// The earlier opset that means the same for the model's operators, where its own is later than ONNX Runtime loads.
std::optional<int64_t> earlier_opset(const ModelRecord& model);

void set_opset(::onnx::ModelProto& model, int64_t opset);

/// Names each file of external data by its real path, from `kDataRoot`. A copy has no folder of its own, and ONNX
/// Runtime follows no link out of the one that it is told.
void resolve_external_data(::onnx::ModelProto& model, const std::string& path);

}  // namespace lockstep::onnx
