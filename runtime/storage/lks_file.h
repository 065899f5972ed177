#pragma once

#include <optional>
#include <string>

#include "core/files/file_watch.h"
#include "core/files/mapped_file.h"
#include "core/files/output_file.h"
#include "core/graph/model.h"

// The `.lks` file: a safetensors file whose metadata holds the graph and checksums.
namespace lockstep {

/// The format that this version writes. It reads this one and all earlier ones.
inline constexpr int kLksFormat = 2;

/// The same model gives the same bytes. The caller commits, and may first read `file.temporary_path()`.
/// `generation` is the JSON that a decoder keeps of its generation config.
void write_lks(OutputFile& file, const Model& model, const std::string& generation = {});
/// The same, committed.
void write_lks(const std::string& path, const Model& model);

/// Puts a JSON object into the room that `write_lks` has left for it in the header. No other byte moves.
void record_verification(OutputFile& file, const std::string& record);
/// That object; nothing where the file was not verified, or was written before Lockstep recorded it.
std::optional<std::string> read_verification(const MappedFile& file);

/// The `generation` that the file was written with, if any.
std::optional<std::string> read_generation(const MappedFile& file);

/// The weights stay in the mapped file. Throws bad input where any byte differs from what was written. Where it is read
/// by its path, a `Session` refuses to run once the file has been written over.
Model read_lks(const MappedFile& file);
Model read_lks(const std::string& path);

/// Of the files that the model's tensors lie in.
FileWatches watches_of(const Model& model);

/// The model as it would be after writing and reading, without a file or a copy of its weights.
Model as_stored(const Model& model);

}  // namespace lockstep
