#pragma once

#include <map>
#include <string>

#include "core/files/mapped_file.h"
#include "core/files/output_file.h"
#include "core/tensors/tensor.h"

namespace lockstep {

using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  /// They point into the file. In the order that the metadata entry `order` lists, else by name.
  NamedTensors tensors;
  Metadata metadata;
};

/// Throws bad input where the file is truncated or malformed.
Safetensors read_safetensors(const MappedFile& file);

/// A file's two parts, for a format that builds on safetensors and must see the header before it is written.
struct SafetensorsLayout {
  /// With its length in front, and padded so that the data starts at a multiple of 64.
  std::string header;
  /// In the order of their data, which puts those that can be aligned to 64 bytes first.
  NamedTensors tensors;

  void write_to(OutputFile& file) const;
};

/// The same tensors give the same bytes. A c128 tensor goes as F64 with a last axis of 2. Throws bad input
/// where a name repeats.
SafetensorsLayout lay_out_safetensors(const NamedTensors& tensors, const Metadata& metadata);

/// Writes the tensors, with their names in order as the metadata entry `order`, and then `unlisted`. The caller
/// commits.
void write_safetensors(OutputFile& file, const NamedTensors& tensors, const NamedTensors& unlisted = {});
/// The same, committed.
void write_safetensors(const std::string& path, const NamedTensors& tensors);

}  // namespace lockstep
