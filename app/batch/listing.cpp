#include "app/batch/listing.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "app/pretrained.h"
#include "core/error.h"
#include "core/files/file_kind.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kModelExtensions[] = {".pt", ".pth", ".pt2", ".onnx", ".torchscript"};

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// Quotes and backslashes work as in a POSIX shell, and nothing is expanded. A `#` that begins a word begins
/// a comment.
std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (quote == 0 && (letter == ' ' || letter == '\t')) {
      in_word = false;
      continue;
    }
    if (!in_word && letter == '#') break;
    if (!std::exchange(in_word, true)) words.emplace_back();
    const char next = at + 1 < line.size() ? line[at + 1] : '\0';
    const bool escapes = quote == 0 ? next != '\0' : quote == '"' && (next == '"' || next == '\\');
    if (letter == '\\' && escapes) {
      words.back() += line[++at];
    } else if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) throw Error::bad_input("the quote {} is not closed", std::string(1, quote));
  return words;
}

/// A file with a model's extension counts even where it is damaged, so that the report tells of it.
bool is_model(const fs::path& path) {
  const std::string extension = lower_case(path.extension());
  if (std::count(std::begin(kModelExtensions), std::end(kModelExtensions), extension) > 0) return true;
  try {
    const FileKind kind = identify_file(MappedFile(path));
    return kind == FileKind::TorchScript || kind == FileKind::TorchExport;
  } catch (const Error&) {
    return false;
  }
}

std::vector<ListedModel> search_folder(const fs::path& folder, const fs::path& output) {
  std::vector<ListedModel> models;
  if (holds_pretrained(folder)) models.push_back({.path = "."});
  std::error_code ignored;
  for (fs::recursive_directory_iterator entry(folder); entry != fs::recursive_directory_iterator(); ++entry) {
    const fs::path& path = entry->path();
    if (path.filename().string().starts_with('.') || fs::equivalent(path, output, ignored)) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory(ignored) ? holds_pretrained(path) : !entry->is_other(ignored) && is_model(path)) {
      models.push_back({.path = path.lexically_relative(folder)});
    }
  }
  std::sort(models.begin(), models.end(), [](const ListedModel& a, const ListedModel& b) { return a.path < b.path; });
  return models;
}

/// `path` as one that cannot lead out of the folder that it is put under.
std::string confined(const fs::path& path) {
  fs::path inside;
  for (const fs::path& step : path.lexically_normal().relative_path()) {
    if (!step.empty()) inside /= step == ".." || step == "." ? "_" : step;
  }
  return inside.empty() ? "_" : inside;
}

/// Names that differ in letter case alone are one name on some file systems.
void give_names(std::vector<ListedModel>& models) {
  std::map<std::string, int> uses;
  for (ListedModel& model : models) {
    const std::string path = is_hub_name(model.path) ? "hf/" + model.path.substr(model.path.find(':') + 1) : model.path;
    const std::string stem = model.name = path == "." ? "model" : confined(path);
    for (int use = ++uses[lower_case(stem)]; use > 1; use = ++uses[lower_case(model.name)]) {
      model.name += format_text("-{}", use);
    }
  }
}

}  // namespace

std::vector<ListedModel> parse_manifest(std::string_view text, const std::string& name) {
  if (text.find('\0') != text.npos) {
    throw Error::bad_input("{} is neither a folder nor a manifest, which is text in UTF-8", name)
        .add_line("For one model, use `lockstep convert`.");
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<ListedModel> models;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
    try {
      const std::vector<std::string> words = split_words(line);
      if (words.empty()) continue;
      if (words[0].empty()) throw Error::bad_input("the model's path is empty");
      models.push_back({.path = words[0], .arguments = {words.begin() + 1, words.end()}});
    } catch (const Error& error) {
      throw Error::bad_input("{}, line {}: {}", name, number, error.what());
    }
  }
  give_names(models);
  return models;
}

Listing list_models(const std::string& source, const std::string& output) {
  Listing listing;
  if (std::error_code ignored; fs::is_directory(source, ignored)) {
    listing.folder = fs::absolute(source);
    listing.models = search_folder(source, output);
    give_names(listing.models);
  } else {
    listing.models = parse_manifest(MappedFile(source).view(), source);
    // A manifest that comes through a pipe has no folder of its own.
    listing.folder = fs::is_regular_file(source, ignored) ? fs::absolute(source).parent_path() : fs::current_path();
  }
  if (listing.models.empty()) throw Error::bad_input("there are no models in {}", source);
  return listing;
}

}  // namespace lockstep
