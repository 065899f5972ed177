// libFuzzer targets for the parsers that Lockstep has of its own; run.py builds and runs them. Whatever the bytes,
// each must return or refuse them: a crash, undefined behaviour or any other exception is a finding.

#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "app/batch/listing.h"
#include "converter/convert.h"
#include "converter/export/reader.h"
#include "converter/pickle.h"
#include "core/files/tensor_file.h"
#include "core/graph/input_spec.h"
#include "core/system/shared_library.h"
#include "runtime/execution/interpreter.h"
#include "runtime/storage/lks_file.h"
#include "runtime/storage/model_json.h"

namespace lockstep {
namespace {

/// Checksums would stop every mutation at the door. So a container's input is its parts, each a name, a line break
/// and the content, with this between them.
constexpr std::string_view kSeparator = "\n--part--\n";
constexpr int64_t kMostElements = 4096;

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != text.npos; text.remove_prefix(end + separator.size())) {
    pieces.push_back(text.substr(0, end));
  }
  pieces.push_back(text);
  return pieces;
}

template <typename... Numbers>
std::string packed(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

ZipArchive zip_of(std::string_view parts) {
  std::string entries;
  std::string directory;
  uint16_t count = 0;
  for (const std::string_view part : split(parts, kSeparator)) {
    const std::string name(part.substr(0, part.find('\n')));
    const std::string content(part.substr(std::min(part.size(), name.size() + 1)));
    const auto size = static_cast<uint32_t>(content.size());
    const auto crc = static_cast<uint32_t>(crc32(0, reinterpret_cast<const Bytef*>(content.data()), size));
    const std::string fields =
        std::string(10, '\0') + packed(crc, size, size, static_cast<uint16_t>(name.size()), uint16_t{0});
    directory += "PK\1\2  " + fields + std::string(10, '\0') + packed(static_cast<uint32_t>(entries.size())) + name;
    entries += "PK\3\4" + fields + name + content;
    ++count;
  }
  const std::string end = packed(uint32_t{0}, count, count, static_cast<uint32_t>(directory.size()),
                                 static_cast<uint32_t>(entries.size()), uint16_t{0});
  return ZipArchive(MappedFile("archive", entries + directory + "PK\5\6" + end));
}

bool is_small(Value value) {
  double count = 1;
  for (const int64_t size : example_dims(value.type())) count *= static_cast<double>(std::max<int64_t>(size, 1));
  return count <= kMostElements;
}

/// A valid model may take any time and memory, so only those that evidently will not are run.
void run_if_small(const Model& model) {
  const Block& main = model.graph->main();
  if (!std::all_of(main.parameters.begin(), main.parameters.end(), is_small)) return;
  for (const Node* node : main.nodes) {
    if (!node->bodies().empty() || !std::all_of(node->outputs().begin(), node->outputs().end(), is_small)) return;
  }
  std::vector<Tensor> inputs;
  for (const ModelInput& input : model.inputs)
    inputs.push_back(Tensor::zeros(input.type.dtype, example_dims(input.type)));
  interpret(model, inputs);
}

void read_all(const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) tensor.clone();
}

void fuzz_tensor_file(std::string_view bytes) { read_all(read_tensor_file(MappedFile("file", std::string(bytes)))); }

void fuzz_lks_file(std::string_view bytes) { read_lks(MappedFile("file", std::string(bytes))); }

/// The model's JSON, then its tensors as a safetensors file.
void fuzz_lks_model(std::string_view bytes) {
  const std::vector<std::string_view> parts = split(bytes, kSeparator);
  run_if_small(restore_model({std::string(parts[0]), read_tensor_file(MappedFile("file", std::string(parts.back())))}));
}

void fuzz_pt2(std::string_view bytes) {
  static const TorchModule& torch =
      *SharedLibrary::module("torch").function<const TorchModule*()>("lockstep_torch_module")();
  Program program{.format = SourceFormat::Export};
  read_export(zip_of(bytes), torch.find_schema, program);
  bind_signature(program, {});
}

void fuzz_pickle(std::string_view bytes) { read_all(read_pickled_tensors(zip_of(bytes), "data")); }

/// What parses must also read back as itself.
void fuzz_specs(std::string_view bytes) {
  const std::vector<std::string_view> lines = split(bytes, "\n");
  for (const InputSpec& spec : parse_input_specs({lines.begin(), lines.end()})) {
    if (spec.name.find_first_of("\"[") != spec.name.npos) continue;
    if (to_string(parse_input_specs({to_string(spec)})[0]) != to_string(spec)) std::abort();
  }
}

/// No result may land outside the output folder.
void fuzz_manifest(std::string_view bytes) {
  for (const ListedModel& model : parse_manifest(bytes, "manifest")) {
    if (model.name.starts_with('/') || ("/" + model.name + "/").find("/../") != model.name.npos) std::abort();
  }
}

const std::map<std::string, void (*)(std::string_view)> kTargets = {
    {"tensor_file", fuzz_tensor_file}, {"lks_file", fuzz_lks_file}, {"lks_model", fuzz_lks_model}, {"pt2", fuzz_pt2},
    {"pickle", fuzz_pickle},           {"specs", fuzz_specs},       {"manifest", fuzz_manifest}};

}  // namespace
}  // namespace lockstep

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto target = lockstep::kTargets.at(std::getenv("LOCKSTEP_FUZZ_TARGET"));
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const lockstep::Error& error) {
    const bool out_of_memory = std::string_view(error.what()).find("memory") != std::string_view::npos;
    if (error.code() == lockstep::ExitCode::Internal && !out_of_memory) throw;
  }
  return 0;
}
