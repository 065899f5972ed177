#include "app/pretrained.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "app/verify.h"
#include "parity/engines/remote/caller.h"
#include "parity/engines/remote/python_process.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHub = "hf:";
constexpr const char* kConfig = "config.json";
constexpr std::array kWeightExtensions = {".safetensors", ".bin"};
constexpr std::array kOtherExtensions = {".json", ".pth", ".py"};
/// A download, or a float64 run of a large model, may take any time.
constexpr double kPatienceSeconds = 7.0 * 24 * 3600;

bool has_extension(const fs::path& path, const auto& extensions) {
  return std::ranges::count(extensions, path.extension().string()) > 0;
}

}  // namespace

bool is_hub_name(const std::string& path) { return path.starts_with(kHub); }

bool is_pretrained(const std::string& path) {
  std::error_code ignored;
  return is_hub_name(path) || fs::is_directory(path, ignored);
}

bool holds_pretrained(const std::string& folder) {
  std::error_code ignored;
  return fs::exists(fs::path(folder) / kConfig, ignored) &&
         std::ranges::any_of(pretrained_files(folder),
                             [](const std::string& file) { return has_extension(file, kWeightExtensions); });
}

std::vector<std::string> pretrained_files(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& file = entry.path();
    if (has_extension(file, kWeightExtensions) || has_extension(file, kOtherExtensions)) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

std::string pretrained_stem(const std::string& path) {
  if (is_hub_name(path)) return fs::path(path.substr(kHub.size(), path.find('@') - kHub.size())).filename();
  const fs::path folder = (fs::path(path) / "").lexically_normal().parent_path();
  return folder.empty() || folder.filename() == ".." ? fs::canonical(path) : folder;
}

Caller load_pretrained(const CheckedJob& job, const std::string& other, bool converts) {
  std::vector<std::string> paths = {job.model.path};
  if (!other.empty()) paths.push_back(other);
  const auto first = std::ranges::find_if(paths, is_pretrained);
  if (std::error_code ignored; !is_hub_name(*first) && !fs::exists(fs::path(*first) / kConfig, ignored)) {
    throw Error::bad_input("{} is a folder without a {}, so it is no model of transformers or timm", *first, kConfig)
        .add_line("For a folder of models, use `lockstep batch`.");
  }
  if (job.model.method != ModelOptions().method || job.reference_device != CheckedJob().reference_device)
    throw Error::bad_input("{} runs its forward method on the CPU, so it takes no --method or --reference-device",
                           *first);

  const std::shared_ptr<remote::Peer> python = remote::start_python({.module = "lockstep._pretrained.process",
                                                                     .subject = "the model " + *first,
                                                                     .need = "needs transformers or timm",
                                                                     .timeout_seconds = kPatienceSeconds});
  // So that a crash while loading is not taken for a Python that could not start.
  python->request({{{"do", "greet"}}});
  return caller_of(python, python->request({{{"do", "load"},
                                             {"paths", paths},
                                             {"dtype", job.pretrained.dtype},
                                             {"trust_remote_code", job.pretrained.trust_remote_code},
                                             {"converts", converts},
                                             {"specs", job.model.input_specs},
                                             {"has_inputs", !job.model.input_files.empty()},
                                             {"seed", job.runtime.seed},
                                             {"threads", job.runtime.device_options.threads}}}));
}

}  // namespace lockstep
