#pragma once

#include <string>
#include <vector>

#include "writer/translate.h"

namespace lockstep::writer {

/// The nodes of a lowered block that its results need, with a name for everything; or else the refusals among them.
/// Where one of the given names is taken, it gets a number.
Translation assemble(const Block& main, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                     int64_t opset);

}  // namespace lockstep::writer
