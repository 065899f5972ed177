#pragma once

#include <string_view>
#include <vector>

#include "core/graph/op_def.h"

namespace lockstep::ops {

/// Null where there is no such op.
const OpDef* find_op(std::string_view name);

/// Sorted by name.
std::vector<const OpDef*> all_ops();

/// Adds a plug-in's op. Throws bad input where the name is taken.
const OpDef& register_op(OpDef op);

/// The rows of all cases.yaml files, as a JSON object by op name.
std::string_view cases_json();

}  // namespace lockstep::ops
