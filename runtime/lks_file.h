#pragma once

#include <string>

#include "core/files/mapped_file.h"
#include "core/files/output_file.h"
#include "core/model.h"

// The `.lks` file: a safetensors file whose metadata holds the graph and checksums.
namespace lockstep {

/// The format that this version writes. It reads this one and all earlier ones.
inline constexpr int kLksFormat = 1;

/// The same model gives the same bytes. The caller commits, and may first read `file.temporary_path()`.
void write_lks(OutputFile& file, const Model& model);
/// The same, committed.
void write_lks(const std::string& path, const Model& model);

/// The weights stay in the mapped file. Throws bad input where any byte differs from what was written.
Model read_lks(const MappedFile& file);
Model read_lks(const std::string& path);

/// The model as it would be after writing and reading, without a file or a copy of its weights.
Model as_stored(const Model& model);

}  // namespace lockstep
