#include "writer/onnx_file.h"

#include <csignal>
#include <filesystem>

#include "core/error.h"
#include "core/system/shared_library.h"

namespace lockstep::writer {
namespace {

namespace fs = std::filesystem;

/// Smaller tensors stay in the model, where shape inference can read them.
constexpr int64_t kLeastExternalBytes = 1024;
/// A runtime can map a tensor that starts on a page.
constexpr int64_t kAlignment = 4096;

int64_t weight_bytes(const OnnxModel& model) {
  int64_t bytes = 0;
  for (const OnnxInitializer& initializer : model.initializers) bytes += initializer.byte_size();
  return bytes;
}

std::vector<ExternalPlace> write_data(const OnnxModel& model, OutputFile& file, const std::string& location) {
  std::vector<ExternalPlace> places;
  int64_t offset = 0;
  for (const OnnxInitializer& initializer : model.initializers) {
    if (initializer.byte_size() < kLeastExternalBytes) {
      places.emplace_back();
      continue;
    }
    const int64_t gap = (kAlignment - offset % kAlignment) % kAlignment;
    file.write(std::string(gap, '\0'));
    initializer.read([&](std::string_view bytes) { file.write(bytes); });
    places.push_back({location, offset + gap});
    offset += gap + initializer.byte_size();
  }
  return places;
}

/// Holds back Ctrl-C and its like while it lives.
class Uninterrupted {
 public:
  Uninterrupted() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous_);
  }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

std::string data_path_of(const std::string& path) { return path + ".data"; }

OnnxFile::OnnxFile(const OnnxModel& model, const std::string& path, int64_t most_inline_bytes)
    : data_path_(data_path_of(path)), file_(path) {
  const SharedLibrary module = SharedLibrary::module("onnx");
  module.function<CheckOnnx>("lockstep_check_onnx")(model);
  auto& write = module.function<WriteOnnx>("lockstep_write_onnx");
  if (weight_bytes(model) <= most_inline_bytes) {
    write(model, std::vector<ExternalPlace>(model.initializers.size()), file_);
    return;
  }
  if (std::error_code ignored; fs::is_other(path, ignored) || fs::is_symlink(path, ignored)) {
    throw Error::bad_input("the weights need a second file beside the model, so {} must be a plain file", path);
  }
  std::vector<ExternalPlace> places = write_data(model, data_.emplace(data_path_), fs::path(data_path_).filename());
  write(model, places, file_);
  for (ExternalPlace& place : places) {
    if (!place.location.empty()) place.location = fs::path(data_->temporary_path()).filename();
  }
  write(model, places, preview_.emplace(data_path_));
}

int64_t OnnxFile::byte_size() const {
  return static_cast<int64_t>(fs::file_size(file_.temporary_path()) +
                              (data_ ? fs::file_size(data_->temporary_path()) : 0));
}

void OnnxFile::commit() {
  if (!data_) return file_.commit();
  const Uninterrupted both_or_neither;
  data_->commit();
  try {
    file_.commit();
  } catch (const Error&) {
    // An older model at that path must not be left to load these weights as its own.
    std::error_code ignored;
    fs::remove(data_path_, ignored);
    throw;
  }
}

}  // namespace lockstep::writer
