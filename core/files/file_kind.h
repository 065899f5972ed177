#pragma once

#include <cstdint>
#include <string>

#include "core/files/mapped_file.h"

namespace lockstep {

enum class FileKind : uint8_t {
  TorchScript,
  TorchExport,
  /// Written by `torch.save`: tensors, a state dict or a pickled module.
  TorchSave,
  /// Starts as an ONNX model or tensor does. Only parsing it tells more.
  Protobuf,
  Lks,
  Safetensors,
  Npy,
  Npz,
  Unknown,
};

/// Tells a file by its content. Throws bad input for what is commonly found in a file's place: nothing at
/// all, a Git LFS pointer, a web page, a compressed or truncated archive.
FileKind identify_file(const MappedFile& file);

/// "a TorchScript model"
std::string to_string(FileKind kind);

}  // namespace lockstep
