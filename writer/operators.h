#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/graph/graph.h"
#include "writer/onnx_model.h"

// ONNX's operators as nodes of a `Graph`, where they stand beside the native ops until those are all lowered.
namespace lockstep::writer {

/// One use of an ONNX operator. Its `name` is the operator's type, and its node carries no attributes of its own.
struct Operator : OpDef {
  OnnxAttributes settings;
  /// Names the node in place of its type.
  std::string label;
  /// Set where the node stands for something that cannot be written, which matters only if an output needs it.
  std::optional<std::string> refusal;

  explicit Operator(std::string_view type, OnnxAttributes given = {});

  /// Null for a native op.
  static const Operator* of(const Node& node);
};

/// The narrowest dtype that holds every value of `dtype`, and that ONNX Runtime's CPU kernel of the operator takes.
std::optional<DType> kernel_dtype(std::string_view type, DType dtype);

/// The newest opset in which ONNX Runtime has the operator, where it has not followed the standard since.
std::optional<int64_t> last_opset_of(std::string_view type);

/// Whether a node of the operator may leave out this output where nothing reads it.
bool is_optional_output(std::string_view type, int position);

}  // namespace lockstep::writer
