#include "app/source_model.h"

#include <filesystem>

#include "converter/read.h"

namespace lockstep {

GivenInputs::GivenInputs(const ModelOptions& options)
    : specs(parse_input_specs(options.input_specs)), files(read_tensor_files(options.input_files)) {}

std::vector<GivenTensors> read_tensor_files(const std::vector<std::string>& paths) {
  std::vector<GivenTensors> files;
  for (const std::string& path : paths) files.push_back({path, read_any_tensor_file(path)});
  return files;
}

SourceModel::SourceModel(Program read, const GivenInputs& inputs)
    : program(std::move(read)),
      signature(
          bind_signature(program, inputs.specs, inputs.files.empty() ? NamedTensors() : inputs.files[0].tensors)) {}

Subject SourceModel::subject() const {
  return {program.path, signature.inputs, signature.size_conditions, program.example_inputs, program.traced};
}

Program read_source(const ModelOptions& options) {
  return read_program(options.path, {.method = options.method, .torch_libraries = options.torch_libraries});
}

bool is_lks_file(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_fifo(path, ignored)) {
    throw Error::bad_input("{} is a pipe, but a model is read more than once; save it as a file", path);
  }
  return detect_format(path) == SourceFormat::Lockstep;
}

}  // namespace lockstep
