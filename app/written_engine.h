#pragma once

#include <memory>
#include <string>

#include "parity/engines/registry.h"

namespace lockstep {

/// The ONNX file at `path` in ONNX Runtime, as the model that it was written from: the engine feeds the state back, and
/// tells the further outputs apart. `request.subject.graph` is that model, and `written` the same with the gradients
/// that the file computes, if any.
std::unique_ptr<Engine> open_written_onnx(const std::string& path, const Model& written, EngineRequest request);

}  // namespace lockstep
