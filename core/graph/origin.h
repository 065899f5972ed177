#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace lockstep {

/// Where in the user's model a native op came from. Any text may be empty.
struct Origin {
  std::string op;      ///< "aten::conv2d"
  std::string module;  ///< "layer2.0.conv1"
  std::string source;  ///< "net.py:41"
  /// The source instruction's number, the same each time that the source file is read; -1 for none.
  int64_t instruction = -1;
};

/// Shared by all the ops of one source instruction. Never null.
using OriginPtr = std::shared_ptr<const Origin>;

/// "in module stem.conv (aten::conv2d), net.py:41"; empty where nothing is known.
std::string to_string(const Origin& origin);

}  // namespace lockstep
