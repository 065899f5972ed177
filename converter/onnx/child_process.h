#pragma once

#include <functional>
#include <optional>
#include <string>

namespace lockstep::onnx {

/// What `work` returns in a copy of this process; nothing where it crashes or throws. Whatever it changes is lost.
std::optional<std::string> in_child_process(const std::function<std::string()>& work);

}  // namespace lockstep::onnx
