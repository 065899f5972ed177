#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/files/mapped_file.h"

namespace lockstep {

struct ZipEntry {
  std::string name;
  /// Once inflated.
  uint64_t size = 0;
  uint32_t crc = 0;
  bool deflated = false;
  /// The entry as the archive holds it.
  std::string_view stored;
};

/// Reads zip and zip64 archives whose entries are stored or deflated.
class ZipArchive {
 public:
  /// Throws bad input where the file is truncated or its directory is damaged.
  explicit ZipArchive(MappedFile file);

  const std::string& path() const { return file_.path(); }
  /// In the directory's order, without folders.
  const std::vector<ZipEntry>& entries() const { return entries_; }
  /// Null where there is none.
  const ZipEntry* find(std::string_view name) const;

  /// The folder that holds every entry, with its slash, as PyTorch's archives have; otherwise empty.
  std::string root() const;

  /// An entry's content, checked against its CRC. A stored entry is not copied.
  SharedBytes read(const ZipEntry& entry) const;
  /// The same by name. Throws bad input where there is no such entry.
  SharedBytes read(std::string_view name) const;

  /// Checks every entry's CRC, holding little of the file in memory at a time. For archives that another
  /// library is about to read without checking.
  void check() const;

 private:
  MappedFile file_;
  std::vector<ZipEntry> entries_;
  std::unordered_map<std::string, size_t> by_name_;
};

}  // namespace lockstep
