#include "app/batch/fingerprint.h"

#include <cstring>
#include <filesystem>
#include <optional>
#include <set>

#include "core/error.h"
#include "core/files/checksum.h"
#include "core/files/mapped_file.h"
#include "core/version.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::optional<MappedFile> map_if_readable(const fs::path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return std::nullopt;
  try {
    return MappedFile(path);
  } catch (const Error&) {
    return std::nullopt;  // The conversion will say why.
  }
}

/// The files of an ONNX model's external data. Each is named by the protobuf encoding of the entry
/// {key: "location", value: ...}, so a search finds all without parsing. A false find does no harm.
std::set<std::string> external_files(std::string_view model) {
  constexpr std::string_view kOpening = "\x0a\x08location\x12";
  std::set<std::string> names;
  while (const void* found = memmem(model.data(), model.size(), kOpening.data(), kOpening.size())) {
    model.remove_prefix(static_cast<size_t>(static_cast<const char*>(found) - model.data()) + kOpening.size());
    if (model.size() < 2) break;
    // The length is a varint, of which two bytes cover any path.
    const auto low = static_cast<uint8_t>(model[0]);
    const auto high = static_cast<uint8_t>(model[1]);
    names.emplace(low < 128 ? model.substr(1, low) : model.substr(2, (low - 128U) + high * 128U));
  }
  return names;
}

}  // namespace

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

std::string fingerprint(const std::string& folder, const std::string& model,
                        const std::vector<std::string>& arguments) {
  const fs::path path = fs::path(folder) / model;
  std::vector<std::string> facts = {model};
  if (const std::optional<MappedFile> file = map_if_readable(path)) {
    facts.push_back(checksum_of(file->view()));
    if (!file->view().starts_with("PK")) {
      for (const std::string& name : external_files(file->view()))
        facts.push_back(file_checksum(path.parent_path() / name));
    }
  }
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--threads=")) continue;
    const std::string value = argument.starts_with("--") ? argument.substr(argument.find('=') + 1) : argument;
    facts.push_back(argument);
    facts.push_back(file_checksum(fs::path(folder) / value));
  }
  return checksum_of(join(facts, std::string_view("\0", 1)));
}

}  // namespace lockstep
