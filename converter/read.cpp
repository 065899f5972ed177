#include "converter/read.h"

#include <algorithm>
#include <future>

#include "converter/export/reader.h"
#include "converter/pickle.h"
#include "converter/torch_module.h"
#include "core/files/file_kind.h"
#include "core/files/tensor_file.h"
#include "core/system/shared_library.h"

namespace lockstep {
namespace {

constexpr std::string_view kHowToSave =
    "Save the model with torch.jit.trace(...).save, torch.export.save or torch.onnx.export.";

bool is_zip(const MappedFile& file) { return file.view().starts_with("PK"); }

Error no_model(const MappedFile& file, FileKind kind) {
  const std::string& path = file.path();
  if (kind == FileKind::Unknown) {
    return Error::bad_input("{} is not a TorchScript, torch.export, ONNX or Lockstep model", path);
  }
  if (kind != FileKind::TorchSave) {
    return Error::bad_input("{} is {}: it holds weights or other tensors, but no graph", path, to_string(kind))
        .add_line(kHowToSave);
  }
  // Every module has this attribute, and no state dict has such a key.
  const SharedBytes pickle = is_zip(file) ? ZipArchive(file).read(ZipArchive(file).root() + "data.pkl") : file.bytes();
  if (pickle.view.find("_forward_hooks") != std::string_view::npos) {
    return Error::bad_input("{} is an nn.Module pickled by torch.save, which needs its Python class to run", path)
        .add_line(kHowToSave);
  }
  return Error::bad_input("{} holds only weights, such as a state_dict from torch.save, and no graph", path)
      .add_line(kHowToSave);
}

const TorchModule& torch_module(const ReadOptions& options) {
  if (SharedLibrary::has_module("torch")) libtorch_version();
  const TorchModule& module = *SharedLibrary::module("torch").function<const TorchModule*()>("lockstep_torch_module")();
  for (const std::string& library : options.torch_libraries) SharedLibrary::open(library);
  return module;
}

/// A trace keeps its example's types under the method's name and the argument's position.
void read_traced_inputs(const ZipArchive& archive, Program& program) {
  if (archive.find(archive.root() + "traced_inputs.pkl") == nullptr) return;
  for (const auto& [path, tensor] : read_pickled_tensors(archive, "traced_inputs", false)) {
    if (!path.starts_with(program.method + ".")) continue;
    const std::string rest = path.substr(program.method.size() + 1);
    const size_t dot = std::min(rest.find('.'), rest.size());
    const std::optional<size_t> position = position_of_key(rest.substr(0, dot));
    if (!position || *position >= program.parameters.size()) continue;
    program.stated_inputs.push_back({program.parameters[*position].name + rest.substr(dot), type_of(tensor)});
    program.traced = true;
  }
}

}  // namespace

std::string libtorch_version() {
  std::string version;
  SharedLibrary::module("torch_version").function<CheckLibTorch>("lockstep_check_libtorch")(version);
  return version;
}

SourceFormat detect_format(const std::string& path) {
  const MappedFile file(path);
  switch (const FileKind kind = identify_file(file)) {
    case FileKind::TorchScript: return SourceFormat::TorchScript;
    case FileKind::TorchExport: return SourceFormat::Export;
    case FileKind::Protobuf: return SourceFormat::Onnx;
    case FileKind::Lks: return SourceFormat::Lockstep;
    default: throw no_model(file, kind);
  }
}

Program read_program(const std::string& path, const ReadOptions& options) {
  Program program{.format = detect_format(path), .path = path, .method = options.method};
  if (program.format == SourceFormat::Lockstep) throw Error::bad_input("{} is converted already", path);
  if (program.format != SourceFormat::TorchScript && options.method != "forward") {
    throw Error::bad_input("{} has no method {}: only TorchScript files have methods", path, options.method);
  }
  if (program.format == SourceFormat::Onnx) {
    SharedLibrary::module("onnx").function<ReadOnnx>("lockstep_read_onnx")(path, program);
    return program;
  }
  const ZipArchive archive{MappedFile(path)};
  std::future<void> checked = std::async(std::launch::async, [&] { archive.check(); });
  const TorchModule& torch = torch_module(options);
  checked.get();
  if (program.format == SourceFormat::Export) {
    read_export(archive, torch.find_schema, program);
  } else {
    torch.read_script(program);
    read_traced_inputs(archive, program);
  }
  return program;
}

NamedTensors read_any_tensor_file(const std::string& path) {
  const MappedFile file(path);
  const FileKind kind = identify_file(file);
  if (kind == FileKind::TorchSave) {
    if (!is_zip(file))
      throw Error::bad_input("{} has the format of PyTorch before 1.6: load it and save it again", path);
    return read_pickled_tensors(ZipArchive(file), "data");
  }
  if (kind != FileKind::Protobuf) return read_tensor_file(file);
  NamedTensor tensor;
  SharedLibrary::module("onnx").function<ReadOnnxTensor>("lockstep_read_onnx_tensor")(path, tensor);
  if (tensor.name.empty()) tensor.name = "0";
  return {tensor};
}

}  // namespace lockstep
