#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/files/descriptor.h"

namespace lockstep {

/// Notices when a mapped file is written in place, as `cp` does, which changes the mapped bytes too. A file that is
/// renamed, removed or replaced by a rename keeps its bytes.
class FileWatch {
 public:
  FileWatch(std::string path, Descriptor file);

  /// Names a part of the mapping that will be read. A file whose dates have changed still serves while these match.
  void expect(std::string_view part, std::string checksum);

  /// Calls `read`, which reads from the watched files. Throws bad input where one has changed, before or meanwhile.
  static void guard(std::span<const std::shared_ptr<FileWatch>> watches, const std::function<void()>& read);

 private:
  /// The times are in nanoseconds: of the last write, which a copy may set back, and of any change, which it cannot.
  struct Stamp {
    int64_t size = 0;
    int64_t written = 0;
    int64_t changed = 0;

    bool operator==(const Stamp&) const = default;
  };

  Stamp stamp() const;
  /// Gives the time of the last write. Throws where the content has changed, or where that time is not `written`.
  int64_t confirm(std::optional<int64_t> written = {});

  std::string path_;
  Descriptor file_;
  std::vector<std::string_view> parts_;
  std::vector<std::string> checksums_;

  std::mutex mutex_;
  Stamp confirmed_;
  /// It is never reset, since what a reader has cached may stem from the other content.
  bool has_changed_ = false;
};

using FileWatches = std::vector<std::shared_ptr<FileWatch>>;

}  // namespace lockstep
