#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/files/mapped_file.h"

namespace lockstep {

/// Nothing for what is no regular file or cannot be read. The job that needs it will say why.
std::optional<MappedFile> map_if_readable(const std::string& path);

/// The model's own file, and then those of its external data, found without parsing it.
std::vector<std::string> files_of_model(const std::string& path);

}  // namespace lockstep
