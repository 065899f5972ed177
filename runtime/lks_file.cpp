#include "runtime/lks_file.h"

#include <algorithm>

#include "core/files/checksum.h"
#include "core/files/file_kind.h"
#include "core/files/little_endian.h"
#include "core/files/safetensors.h"
#include "core/files/tensor_file.h"
#include "runtime/model_json.h"

namespace lockstep {
namespace {

constexpr const char* kFormatKey = "lockstep.format";
constexpr const char* kModelKey = "lockstep.model";
/// The checksum of the header, taken with these very digits as zeros.
constexpr const char* kHeaderChecksumKey = "lockstep.header_checksum";
/// One for each tensor in the order of their names, with spaces between.
constexpr const char* kTensorChecksumsKey = "lockstep.tensor_checksums";
/// Followed by a tensor's name, it marks an F64 tensor that stands for a c128 one.
constexpr const char* kComplexPrefix = "lockstep.c128.";
constexpr std::string_view kBlankChecksum = "0000000000000000";

/// Where the digits of the header's own checksum begin. Quotes within JSON strings are escaped, so no name
/// in the model can look like this entry.
size_t checksum_place(std::string_view header) {
  const std::string opening = format_text(R"(,"{}":")", kHeaderChecksumKey);
  const size_t at = header.find(opening);
  return at == header.npos ? at : at + opening.size();
}

std::vector<std::string> tensor_checksums(const NamedTensors& tensors) {
  std::vector<std::string_view> parts;
  for (const auto& [name, tensor] : tensors) parts.emplace_back(tensor.data<char>(), tensor.byte_size());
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
  std::string header(file.view().substr(0, 8 + little_endian_at<uint64_t>(file.view(), 0)));
  const size_t at = checksum_place(header);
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
    stated.remove_prefix(std::min(stated.size(), found[index].size() + 1));
  }
}

Error not_a_model(const MappedFile& file, FileKind kind) {
  Error error = Error::bad_input("{} is {}, but a .lks model is expected here", file.path(), kind);
  if (kind == FileKind::TorchScript || kind == FileKind::TorchExport || kind == FileKind::Protobuf) {
    error.add_line("Make one with `lockstep convert`.");
  }
  return error;
}

}  // namespace

void write_lks(OutputFile& file, const Model& model) {
  StoredModel stored = store_model(model);
  const NamedTensors by_name = sorted_by_name(stored.tensors);
  Metadata metadata = {{kFormatKey, to_string(kLksFormat)},
                       {kModelKey, std::move(stored.json)},
                       {kHeaderChecksumKey, std::string(kBlankChecksum)},
                       {kTensorChecksumsKey, join(tensor_checksums(by_name), " ")}};
  for (const auto& [name, tensor] : by_name) {
    if (tensor.dtype() == DType::C128) metadata[kComplexPrefix + name] = "true";
  }
  SafetensorsLayout layout = lay_out_safetensors(stored.tensors, metadata);
  layout.header.replace(checksum_place(layout.header), kBlankChecksum.size(), checksum_of(layout.header));
  layout.write_to(file);
}

void write_lks(const std::string& path, const Model& model) {
  OutputFile file(path);
  write_lks(file, model);
  file.commit();
}

Model read_lks(const MappedFile& file) {
  const FileKind kind = identify_file(file);
  if (kind != FileKind::Lks && kind != FileKind::Safetensors) throw not_a_model(file, kind);
  auto [tensors, metadata] = read_safetensors(file);
  if (kind != FileKind::Lks) throw not_a_model(file, kind).add_line("It holds weights, but no graph.");
  check_header(file);
  if (metadata[kFormatKey] != to_string(kLksFormat)) {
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

Model read_lks(const std::string& path) { return read_lks(MappedFile(path)); }

Model as_stored(const Model& model) { return restore_model(store_model(model)); }

}  // namespace lockstep
