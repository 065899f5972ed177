#pragma once

#include <optional>
#include <string>

#include "core/graph/model.h"

namespace lockstep {

/// Says where a guard refuses sizes that are only a little larger than the example's. Whoever did not choose the
/// example has no reason to expect that.
std::optional<std::string> size_limit_warning(const Model& model);

}  // namespace lockstep
