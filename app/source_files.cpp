#include "app/source_files.h"

#include <cstring>
#include <filesystem>
#include <set>

#include "app/pretrained.h"
#include "core/error.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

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

std::optional<MappedFile> map_if_readable(const std::string& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return std::nullopt;
  try {
    return MappedFile(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<std::string> files_of_model(const std::string& path) {
  if (is_pretrained(path)) return pretrained_files(path);
  std::vector<std::string> files = {path};
  const std::optional<MappedFile> file = map_if_readable(path);
  // Archives and .lks files are large, and have none.
  if (!file || file->view().starts_with("PK") || file->view().substr(0, 10).ends_with("{\"")) return files;
  for (const std::string& name : external_files(file->view())) files.push_back(fs::path(path).parent_path() / name);
  return files;
}

}  // namespace lockstep
