#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/files/output_file.h"
#include "writer/onnx_model.h"

namespace lockstep::writer {

/// Protobuf reads no message of 2 GiB, and the graph needs some room too.
inline constexpr int64_t kMostInlineBytes = 2'000'000'000;

/// Where the weights go that a model at `path` cannot hold itself.
std::string data_path_of(const std::string& path);

/// A model on its way to `path`, with its external data where it has any. Nothing is there until `commit`.
class OnnxFile {
 public:
  /// Throws an internal error where ONNX's own checks refuse the model.
  OnnxFile(const OnnxModel& model, const std::string& path, int64_t most_inline_bytes = kMostInlineBytes);

  /// Where the model can be loaded from before `commit`.
  const std::string& temporary_path() const { return (preview_ ? *preview_ : file_).temporary_path(); }
  /// Of both files.
  int64_t byte_size() const;

  void commit();

 private:
  std::string data_path_;
  OutputFile file_;
  std::optional<OutputFile> data_;
  /// The same model, but that it names the data by its temporary name.
  std::optional<OutputFile> preview_;
};

}  // namespace lockstep::writer
