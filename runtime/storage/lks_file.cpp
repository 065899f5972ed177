#include "runtime/storage/lks_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/files/checksum.h"
#include "core/files/file_kind.h"
#include "core/files/little_endian.h"
#include "core/files/safetensors.h"
#include "core/files/tensor_file.h"
#include "runtime/storage/model_json.h"

namespace lockstep {
namespace {

constexpr const char* kFormatKey = "lockstep.format";
constexpr const char* kModelKey = "lockstep.model";
constexpr const char* kGenerationKey = "lockstep.generation";
/// The checksum of the header, taken with these very digits as zeros.
constexpr const char* kHeaderChecksumKey = "lockstep.header_checksum";
/// One for each tensor in the order of their names, with spaces between.
constexpr const char* kTensorChecksumsKey = "lockstep.tensor_checksums";
/// Followed by a tensor's name, it marks an F64 tensor that stands for a c128 one.
constexpr const char* kComplexPrefix = "lockstep.c128.";
/// JSON, followed by as many spaces as keep the entry at one length, so that it can be filled in last.
constexpr const char* kVerifiedKey = "lockstep.verified";
constexpr size_t kVerifiedBytes = 1024;
constexpr std::string_view kBlankChecksum = "0000000000000000";

/// Where the value of a metadata entry begins. Quotes within JSON strings are escaped, so no name in the model can look
/// like an entry.
size_t place_of(const char* key, std::string_view header) {
  const std::string opening = format_text(R"(,"{}":")", key);
  const size_t at = header.find(opening);
  return at == header.npos ? at : at + opening.size();
}

std::string header_of(const MappedFile& file) {
  return std::string(file.view().substr(0, 8 + little_endian_at<uint64_t>(file.view(), 0)));
}

void seal(std::string& header) {
  const size_t at = place_of(kHeaderChecksumKey, header);
  header.replace(at, kBlankChecksum.size(), kBlankChecksum);
  header.replace(at, kBlankChecksum.size(), checksum_of(header));
}

std::string padded_record(std::string text) {
  if (text.size() > kVerifiedBytes) {
    throw Error::internal("a record of {} bytes does not fit the {} of a header", text.size(), kVerifiedBytes);
  }
  text.resize(kVerifiedBytes, ' ');
  return text;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {tensor.data<char>(), static_cast<size_t>(tensor.byte_size())};
}

std::vector<std::string> tensor_checksums(const NamedTensors& tensors) {
  std::vector<std::string_view> parts;
  for (const auto& [name, tensor] : tensors) parts.push_back(bytes_of(tensor));
  return checksums_of(parts);
}

NamedTensors sorted_by_name(NamedTensors tensors) {
  std::sort(tensors.begin(), tensors.end(), [](const NamedTensor& a, const NamedTensor& b) { return a.name < b.name; });
  return tensors;
}

Error damaged(const MappedFile& file, std::string_view reason) {
  return Error::bad_input("{} is damaged: {}", file.path(), reason).add_line("Copy or convert it again.");
}

void check_header(const MappedFile& file) {
  std::string header = header_of(file);
  const size_t at = place_of(kHeaderChecksumKey, header);
  if (at == header.npos) throw damaged(file, "its header has no checksum");
  const std::string stated = header.substr(at, kBlankChecksum.size());
  if (checksum_of(header.replace(at, stated.size(), kBlankChecksum)) != stated) {
    throw damaged(file, "its header does not match its checksum");
  }
}

void check_tensors(const MappedFile& file, const NamedTensors& tensors, std::string_view stated) {
  const std::vector<std::string> found = tensor_checksums(tensors);
  for (size_t index = 0; index < found.size(); ++index) {
    if (!stated.starts_with(found[index])) {
      throw damaged(file, format_text("the tensor {} does not match its checksum", tensors[index].name));
    }
    const Tensor& tensor = tensors[index].tensor;
    if (const std::shared_ptr<FileWatch> watch = watch_of(tensor)) watch->expect(bytes_of(tensor), found[index]);
    stated.remove_prefix(std::min(stated.size(), found[index].size() + 1));
  }
}

void add_watch(const Tensor& tensor, FileWatches& watches) {
  const std::shared_ptr<FileWatch> watch = watch_of(tensor);
  if (watch != nullptr && std::ranges::count(watches, watch) == 0) watches.push_back(watch);
}

void add_watches(const Block& block, FileWatches& watches) {
  for (const Value result : block.results) add_watch(result.constant(), watches);
  for (const Node* node : block.nodes) {
    for (const Value input : node->inputs()) {
      if (input) add_watch(input.constant(), watches);
    }
    for (const Block* body : node->bodies()) add_watches(*body, watches);
  }
}

bool is_known_format(const std::string& stated) {
  for (int format = 1; format <= kLksFormat; ++format) {
    if (stated == to_string(format)) return true;
  }
  return false;
}

Error not_a_model(const MappedFile& file, FileKind kind) {
  Error error = Error::bad_input("{} is {}, but a .lks model is expected here", file.path(), kind);
  if (kind == FileKind::TorchScript || kind == FileKind::TorchExport || kind == FileKind::Protobuf) {
    error.add_line("Make one with `lockstep convert`.");
  }
  return error;
}

}  // namespace

void write_lks(OutputFile& file, const Model& model, const std::string& generation) {
  StoredModel stored = store_model(model);
  const NamedTensors by_name = sorted_by_name(stored.tensors);
  Metadata metadata = {{kFormatKey, to_string(kLksFormat)},
                       {kModelKey, std::move(stored.json)},
                       {kHeaderChecksumKey, std::string(kBlankChecksum)},
                       {kVerifiedKey, padded_record("null")},
                       {kTensorChecksumsKey, join(tensor_checksums(by_name), " ")}};
  if (!generation.empty()) metadata[kGenerationKey] = generation;
  for (const auto& [name, tensor] : by_name) {
    if (tensor.dtype() == DType::C128) metadata[kComplexPrefix + name] = "true";
  }
  SafetensorsLayout layout = lay_out_safetensors(stored.tensors, metadata);
  seal(layout.header);
  layout.write_to(file);
}

void write_lks(const std::string& path, const Model& model) {
  OutputFile file(path);
  write_lks(file, model);
  file.commit();
}

void record_verification(OutputFile& file, const std::string& record) {
  std::string header = header_of(MappedFile(file.temporary_path()));
  const std::string quoted = nlohmann::json(record).dump();
  header.replace(place_of(kVerifiedKey, header), kVerifiedBytes, padded_record(quoted.substr(1, quoted.size() - 2)));
  seal(header);
  file.rewrite_start(header);
}

std::optional<std::string> read_verification(const MappedFile& file) {
  const std::string entry = read_safetensors(file).metadata[kVerifiedKey];
  check_header(file);
  if (!entry.starts_with('{')) return std::nullopt;
  if (entry.size() > kVerifiedBytes || !nlohmann::json::accept(entry))
    throw damaged(file, "its record of verification is malformed");
  return entry;
}

std::optional<std::string> read_generation(const MappedFile& file) {
  const std::string entry = read_safetensors(file).metadata[kGenerationKey];
  check_header(file);
  if (entry.empty()) return std::nullopt;
  if (!nlohmann::json::accept(entry)) throw damaged(file, "its generation config is malformed");
  return entry;
}

Model read_lks(const MappedFile& file) {
  const FileKind kind = identify_file(file);
  if (kind != FileKind::Lks && kind != FileKind::Safetensors) throw not_a_model(file, kind);
  auto [tensors, metadata] = read_safetensors(file);
  if (kind != FileKind::Lks) throw not_a_model(file, kind).add_line("It holds weights, but no graph.");
  check_header(file);
  if (!is_known_format(metadata[kFormatKey])) {
    throw Error::bad_input("{} is of format {}, but this version of Lockstep reads up to format {}", file.path(),
                           metadata[kFormatKey], kLksFormat)
        .add_line("Update Lockstep, or convert the model again.");
  }
  check_tensors(file, tensors, metadata[kTensorChecksumsKey]);
  for (auto& [name, tensor] : tensors) {
    if (metadata.contains(kComplexPrefix + name)) tensor = restore_complex(tensor, DType::C128);
  }
  try {
    return restore_model({.json = std::move(metadata[kModelKey]), .tensors = std::move(tensors)});
  } catch (const Error& error) {
    throw Error(error.code(), format_text("{}: {}", file.path(), error.what()));
  }
}

Model read_lks(const std::string& path) { return read_lks(MappedFile::watched(path)); }

FileWatches watches_of(const Model& model) {
  FileWatches watches;
  add_watches(model.graph->main(), watches);
  for (const StateVariable& variable : model.state) add_watch(variable.initial, watches);
  return watches;
}

Model as_stored(const Model& model) { return restore_model(store_model(model)); }

}  // namespace lockstep
