#pragma once

#include <optional>
#include <string>
#include <string_view>

// Finds the user's own line, "net.py:41", in the Python stacks that PyTorch saves with a model.
namespace lockstep {

/// Nothing for a file of PyTorch's own.
std::optional<std::string> user_frame(std::string_view file, std::string_view line);

/// A trace's stack has a line such as `/home/net.py(41): forward` for each frame, innermost first.
bool is_traced_stack(std::string_view text);
std::optional<std::string> user_frame_of_trace(std::string_view stack);

/// An export's stack is Python's traceback, with `File "/home/net.py", line 41, in forward`, innermost last.
std::optional<std::string> user_frame_of_export(std::string_view stack);

}  // namespace lockstep
