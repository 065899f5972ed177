#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/graph/op_def.h"

namespace lockstep {

/// Attributes as a file gives them: by name, with a dtype or a choice as its text.
using NamedAttributes = std::vector<std::pair<std::string, Attribute>>;

/// Checks the names, older ones included, and the types, and fills in the defaults. Throws bad input.
Attributes resolve_attributes(const OpDef& op, const NamedAttributes& named);

/// The inverse, leaving out what is at its default.
NamedAttributes name_attributes(const OpDef& op, const Attributes& attributes);

/// As a listing shows it: "[1,1]", "true", "f32".
std::string to_string(const AttributeDef& def, const Attribute& attribute);

}  // namespace lockstep
