#pragma once

#include <optional>
#include <string>

#include "converter/program.h"

namespace lockstep {

/// A sentence on the first place that acts as in training, such as a dropout. Forgetting `eval()` is the commonest slip
/// in an export, and no comparison shows it, since both sides have it.
std::optional<std::string> training_mode_warning(const Program& program);

}  // namespace lockstep
