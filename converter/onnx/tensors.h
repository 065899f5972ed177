#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "converter/onnx/records.h"

namespace lockstep::onnx {

/// Gives the elements of a file's tensors, mapping each file of external data once.
class TensorLoader {
 public:
  /// `path` is the file that the records come from. External data must lie within its folder.
  explicit TensorLoader(const std::string& path) : path_(std::filesystem::absolute(path)) {}

  /// Integers of fewer than 8 bits get a byte each. Throws bad input where the elements are missing or do not fit
  /// the sizes, and unsupported for an element type that Lockstep lacks.
  Tensor load(const TensorRecord& record);

  /// The real path of a file of external data. Throws bad input where it is missing, or outside the model's folder.
  std::filesystem::path locate(const std::string& location) const;

 private:
  Tensor load_dense(const TensorRecord& record);
  Tensor load_sparse(const TensorRecord& record);
  SharedBytes external_bytes(const std::map<std::string, std::string>& entries, uint64_t size);
  const MappedFile& data_file(const std::string& location);

  std::filesystem::path path_;
  std::map<std::string, MappedFile> data_files_;
};

}  // namespace lockstep::onnx
