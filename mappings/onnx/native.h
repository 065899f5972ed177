#pragma once

#include <string_view>

// A node in the domain `lockstep` calls the native op of its name, with the attributes of ops.yaml.
namespace lockstep::onnx {

inline constexpr std::string_view kNativeDomain = "lockstep";

/// The one source operator that stands for all such nodes. Its overload is the op's name.
inline constexpr std::string_view kNativeCall = "lockstep::native";

/// False for an unknown name, and for the ops that only the converter or the planner can make.
bool is_callable_native_op(std::string_view name);

}  // namespace lockstep::onnx
