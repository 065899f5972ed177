#include "app/options.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "app/plugins.h"
#include "core/files/output_file.h"
#include "core/files/source_guard.h"
#include "runtime/execution/devices.h"
#include "runtime/passes/passes.h"

namespace lockstep {
namespace {

void check_pass_names(const std::vector<std::string>& given) {
  std::vector<std::string> names = {"all"};
  for (const Pass& pass : optimization_passes()) names.push_back(pass.name);
  for (const std::string& name : given) {
    if (std::find(names.begin(), names.end(), name) != names.end()) continue;
    throw Error::bad_input("there is no pass named {}; choose among {}", name, join(names, ", "));
  }
}

}  // namespace

SessionOptions open_runtime(const RuntimeOptions& options) {
  for (const std::string& path : options.plugins) load_plugin(path);
  check_pass_names(options.disabled_passes);
  return {.device = open_device(options.device, options.device_options), .disabled_passes = options.disabled_passes};
}

void require_apart(const std::vector<std::string>& outputs) {
  namespace fs = std::filesystem;
  constexpr int kMostLinks = 40;
  std::set<fs::path> taken;
  std::error_code ignored;
  for (const std::string& output : outputs) {
    if (output.empty() || fs::is_other(fs::status(output, ignored))) continue;
    // A link may lead to a file that is still to be written.
    fs::path path = fs::absolute(output);
    for (int links = 0; links < kMostLinks && fs::is_symlink(path, ignored); ++links)
      path = path.parent_path() / fs::read_symlink(path);
    if (!taken.insert(fs::weakly_canonical(path, ignored)).second)
      throw Error::bad_input("two results would both be written to {}", output);
  }
}

void check_destinations(const std::vector<std::string>& outputs, const std::vector<std::string>& inputs) {
  for (const std::string& output : outputs) {
    if (output.empty()) continue;
    require_writable(output);
    if (std::error_code ignored; std::filesystem::is_other(output, ignored)) continue;
    for (const std::string& input : inputs) require_distinct(output, input);
  }
  require_apart(outputs);
}

void make_folder(const std::string& path) {
  std::error_code failure;
  std::filesystem::create_directory(path, failure);
  if (failure) throw Error::bad_input("cannot make the folder {}: {}", path, failure.message());
  require_writable(path + "/report.json");
}

}  // namespace lockstep
