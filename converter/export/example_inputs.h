#pragma once

#include <string>
#include <vector>

#include "converter/program.h"
#include "core/files/zip.h"

namespace lockstep::exported {

/// The arguments that a program was exported with, under the names of its stated inputs. Empty where the archive
/// keeps none, or none that fit. `argument_names` are those of the positional arguments.
NamedTensors read_example_inputs(const ZipArchive& archive, const std::string& model,
                                 const std::vector<std::string>& argument_names, const Program& program);

}  // namespace lockstep::exported
