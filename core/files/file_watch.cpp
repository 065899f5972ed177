#include "core/files/file_watch.h"

#include <sys/stat.h>

#include "core/error.h"
#include "core/files/checksum.h"

namespace lockstep {

FileWatch::FileWatch(std::string path, Descriptor file)
    : path_(std::move(path)), file_(std::move(file)), confirmed_(stamp()) {}

void FileWatch::expect(std::string_view part, std::string checksum) {
  parts_.push_back(part);
  checksums_.push_back(std::move(checksum));
}

void FileWatch::guard(std::span<const std::shared_ptr<FileWatch>> watches, const std::function<void()>& read) {
  if (watches.empty()) return read();
  FileWatch& watch = *watches.front();
  const int64_t written = watch.confirm();
  try {
    guard(watches.subspan(1), read);
  } catch (...) {
    watch.confirm(written);  // A change would be the true cause.
    throw;
  }
  watch.confirm(written);
}

FileWatch::Stamp FileWatch::stamp() const {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) throw Error::bad_input("cannot read {}: {}", path_, system_reason());
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

int64_t FileWatch::confirm(std::optional<int64_t> written) {
  const std::scoped_lock lock(mutex_);
  const Stamp now = stamp();
  // The size comes first, because reading past the end of a mapped file kills the process.
  has_changed_ = has_changed_ || now.size != confirmed_.size || now.written != written.value_or(now.written) ||
                 (now != confirmed_ && checksums_of(parts_) != checksums_);
  if (has_changed_) {
    throw Error::bad_input("{} has been written to since it was loaded", path_)
        .add_line("Load it again. To replace a file that is in use, copy the new one beside it and rename that.");
  }
  confirmed_ = now;
  return now.written;
}

}  // namespace lockstep
