#pragma once

#include "converter/program.h"

// A file may say what its values are. Where the conversion arrives at something else it has misread the file, in a
// way that the reference may share, so no verification would show it.
namespace lockstep::walk {

/// Whether the conversion's example has the sizes that the file was made from, so that its other sizes must follow.
bool has_stated_sizes(const Program& program, const SourceValues& arguments);

/// Throws unsupported where a tensor has another dtype or rank than is stated or, if `with_sizes`, another size.
void require_as_stated(const StatedType& stated, const SourceValue& value, bool with_sizes);

}  // namespace lockstep::walk
