#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "core/tensors/tensor.h"

namespace lockstep {

class FileWatch;

/// Read-only bytes, and what keeps them alive.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  /// Throws bad input where the range passes the end.
  SharedBytes slice(uint64_t offset, uint64_t size) const;

  /// These bytes as a tensor, without a copy where they are aligned for the dtype. Throws bad input where
  /// their number is not the tensor's, or a bool is neither 0 nor 1.
  Tensor as_tensor(DType dtype, Dims dims) const;
};

/// A whole file in memory, read-only. Copies share the mapping, which lives as long as any of them or any
/// slice does.
class MappedFile {
 public:
  /// Throws bad input where `path` is missing, unreadable or a folder. A pipe is read to its end.
  explicit MappedFile(std::string path) : MappedFile(std::move(path), Watched::No) {}
  /// The same for a file that stays in use for long. It is kept open, and its tensors have a `FileWatch`.
  static MappedFile watched(std::string path) { return {std::move(path), Watched::Yes}; }
  /// Bytes that are in memory already, under a name for messages.
  MappedFile(std::string name, std::string content);

  const std::string& path() const { return path_; }
  std::string_view view() const { return bytes_.view; }
  const SharedBytes& bytes() const { return bytes_; }

 private:
  enum class Watched : bool { No, Yes };
  MappedFile(std::string path, Watched watched);

  std::string path_;
  SharedBytes bytes_;
};

/// Null unless the tensor lies in a watched file.
std::shared_ptr<FileWatch> watch_of(const Tensor& tensor);

/// Stops counting the bytes toward the process's memory where they lie in a mapped file, and else does
/// nothing. They stay readable.
void release_pages(const SharedBytes& bytes);
void release_pages(const Tensor& tensor);

}  // namespace lockstep
