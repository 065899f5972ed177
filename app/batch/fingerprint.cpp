#include "app/batch/fingerprint.h"

#include <filesystem>
#include <optional>
#include <set>

#include "app/source_files.h"
#include "core/error.h"
#include "core/files/checksum.h"
#include "core/version.h"

namespace lockstep {
namespace fs = std::filesystem;

std::string file_checksum(const std::string& path) {
  const std::optional<MappedFile> file = map_if_readable(path);
  return file ? checksum_of(file->view()) : "unreadable";
}

std::string build_checksum(const std::string& program) {
  std::set<std::string> facts = {std::string(version())};
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::path(program).parent_path() / "../lib", ignored)) {
    if (entry.path().filename().string().starts_with("liblockstep")) facts.insert(file_checksum(entry.path()));
  }
  return checksum_of(join(facts, " "));
}

std::vector<std::string> source_files(const std::string& folder, const std::string& model,
                                      const std::vector<std::string>& arguments) {
  std::vector<std::string> files = files_of_model(fs::path(folder) / model);
  std::string_view option;
  for (const std::string& argument : arguments) {
    if (argument.starts_with('-')) option = std::string_view(argument).substr(0, argument.find('='));
    const fs::path named =
        fs::path(folder) / (argument.starts_with("--") ? argument.substr(argument.find('=') + 1) : argument);
    std::error_code ignored;
    if (fs::is_regular_file(named, ignored)) files.push_back(named);
    if (option != "--inputs") continue;
    // A folder of inputs stands for the files in it.
    const std::set<fs::path> inside(fs::directory_iterator(named, ignored), {});
    files.insert(files.end(), inside.begin(), inside.end());
  }
  return files;
}

std::string fingerprint(const std::string& folder, const std::string& model,
                        const std::vector<std::string>& arguments) {
  std::vector<std::string> facts = {model};
  for (const std::string& argument : arguments) {
    if (!argument.starts_with("--threads=")) facts.push_back(argument);
  }
  for (const std::string& path : source_files(folder, model, arguments)) facts.push_back(file_checksum(path));
  return checksum_of(join(facts, std::string_view("\0", 1)));
}

}  // namespace lockstep
