#include "core/files/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <filesystem>

#include "core/error.h"
#include "core/files/mapped_file.h"
#include "core/files/source_guard.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// The temporary names in use. A signal handler reads them, so there is no lock and no allocation.
std::array<std::atomic<const char*>, 64> unfinished_files;

void replace_unfinished(const char* from, const char* to) {
  for (auto& slot : unfinished_files) {
    const char* expected = from;
    if (slot.compare_exchange_strong(expected, to)) return;
  }
}

bool is_stream(const std::string& path) {
  std::error_code ignored;
  // These lead to whatever the stream is redirected to, which may be a regular file that is still open.
  const bool names_descriptor = path.starts_with("/dev/std") || path.starts_with("/dev/fd/");
  return names_descriptor || fs::is_other(fs::status(path, ignored));
}

fs::path destination_of(const std::string& path) {
  std::error_code failure;
  if (path.empty()) throw Error::bad_input("the name of an output file is empty");
  if (fs::is_directory(path, failure)) throw Error::bad_input("cannot write {}: it is a folder", path);
  const fs::path folder = fs::path(path).parent_path();
  if (!folder.empty() && !fs::is_directory(folder, failure)) {
    throw Error::bad_input("cannot write {}: the folder {} does not exist", path, folder.string());
  }
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path), failure);
  if (failure) throw Error::bad_input("cannot write {}: {}", path, failure.message());
  return resolved;
}

/// Makes a rename in `folder` outlast a power cut, where the file system can.
void sync_folder(const fs::path& folder) {
  if (const Descriptor handle(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); handle) fsync(handle.get());
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (!is_stream(path_)) destination_ = destination_of(path_);
  if (!destination_.empty()) SourceGuard::require_unread(path_);
  const fs::path folder = destination_.empty() ? fs::temp_directory_path() : fs::path(destination_).parent_path();
  for (int attempt = 0; !descriptor_; ++attempt) {
    temporary_ = folder / format_text(".lockstep-{}-{}.partial", getpid(), attempt);
    const int number = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number < 0 && errno != EEXIST) fail();
    descriptor_ = Descriptor(number);
  }
  replace_unfinished(nullptr, temporary_.c_str());
  // A private file that is replaced stays private.
  if (struct stat existing{}; stat(destination_.c_str(), &existing) == 0) {
    fchmod(descriptor_.get(), existing.st_mode & 0777);
  }
}

OutputFile::~OutputFile() {
  if (descriptor_) unlink(temporary_.c_str());
  replace_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::fail() const {
  const bool machine_at_fault = errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO;
  throw Error(machine_at_fault ? ExitCode::Internal : ExitCode::BadInput,
              format_text("cannot write {}: {}", path_, system_reason()));
}

void OutputFile::write(std::string_view bytes) {
  if (!descriptor_.write_all(bytes)) fail();
}

void OutputFile::rewrite_start(std::string_view bytes) {
  const int file = descriptor_.get();
  if (lseek(file, 0, SEEK_SET) != 0 || !descriptor_.write_all(bytes) || lseek(file, 0, SEEK_END) < 0) fail();
}

void OutputFile::commit() {
  if (destination_.empty()) {
    const MappedFile content(temporary_);
    const Descriptor stream(open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!stream || !stream.write_all(content.view())) fail();
    return;
  }
  SourceGuard::require_unread(path_);
  if (fsync(descriptor_.get()) != 0 || std::rename(temporary_.c_str(), destination_.c_str()) != 0) fail();
  replace_unfinished(temporary_.c_str(), nullptr);
  descriptor_ = Descriptor();
  sync_folder(fs::path(destination_).parent_path());
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.write(content);
  file.commit();
}

void require_writable(const std::string& path) { const OutputFile trial(path); }

void remove_unfinished_files() noexcept {
  for (const auto& slot : unfinished_files) {
    if (const char* name = slot.load()) unlink(name);
  }
}

}  // namespace lockstep
