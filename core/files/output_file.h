#pragma once

#include <string>
#include <string_view>

#include "core/files/descriptor.h"

namespace lockstep {

/// A file that appears whole or not at all. Until `commit` it has a temporary name beside its destination,
/// and whatever is at the destination stays untouched.
class OutputFile {
 public:
  /// Throws bad input where the folder is missing or cannot be written, or a `SourceGuard` keeps the file.
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Removes the temporary file, unless it was committed.
  ~OutputFile();

  /// Throws with the system's reason, such as a full disk.
  void write(std::string_view bytes);

  /// Replaces the first bytes that were written.
  void rewrite_start(std::string_view bytes);

  /// Where what has been written so far can be read back, before `commit`.
  const std::string& temporary_path() const { return temporary_; }

  /// Syncs the file and moves it to its destination.
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  /// With links followed. Empty for a device or a pipe, which is written to and not replaced.
  std::string destination_;
  std::string temporary_;
  Descriptor descriptor_;
};

/// Writes a whole file through an `OutputFile`.
void write_file(const std::string& path, std::string_view content);

/// Throws what `OutputFile` would, so that a long job can fail before it starts.
void require_writable(const std::string& path);

/// Removes the temporary file of every open `OutputFile`. Safe to call from a signal handler.
void remove_unfinished_files() noexcept;

}  // namespace lockstep
