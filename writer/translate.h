#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "converter/convert.h"
#include "core/graph/model.h"
#include "writer/onnx_model.h"

namespace lockstep::writer {

inline constexpr int64_t kOldestOpset = 17;
/// The first with bitwise operators, and one that ONNX Runtime, OpenVINO and TensorRT all load.
inline constexpr int64_t kDefaultOpset = 18;
/// It brought quantization in blocks, and codes of 4 and 16 bits.
inline constexpr int64_t kBlockOpset = 21;
inline constexpr int64_t kNewestOpset = 27;

/// Opens the name of a node that fails where a run breaks a guard.
inline constexpr std::string_view kGuardLabel = "Guard: ";

struct Translation {
  /// Absent where anything is unsupported.
  std::optional<OnnxModel> model;
  std::vector<UnsupportedOperator> unsupported;
};

/// The model's inputs, then `state.NAME`.
std::vector<std::string> input_names(const Model& model);

/// The model in ONNX's standard operators. Its outputs are the model's, then `next_state.NAME`, then `written.NAME`.
/// The weights are shared with the model, not copied.
Translation translate(const Model& model, int64_t opset = kDefaultOpset);

}  // namespace lockstep::writer
