#pragma once

#include <string>
#include <vector>

#include "app/options.h"
#include "converter/signature.h"
#include "parity/verify.h"

namespace lockstep {

/// The user's specs and files of inputs, read.
struct GivenInputs {
  InputSpecs specs;
  std::vector<GivenTensors> files;

  explicit GivenInputs(const ModelOptions& options);
  bool empty() const { return specs.empty() && files.empty(); }
};

std::vector<GivenTensors> read_tensor_files(const std::vector<std::string>& paths);

/// A TorchScript, `torch.export` or ONNX model, and how it is called.
struct SourceModel {
  Program program;
  Signature signature;

  SourceModel(Program read, const GivenInputs& inputs);

  /// Without its graph.
  Subject subject() const;
  /// The engine of the framework that wrote it.
  std::string own_engine() const { return program.format == SourceFormat::Onnx ? "onnxruntime" : "libtorch"; }
};

/// The program in `options.path`.
Program read_source(const ModelOptions& options);

bool is_lks_file(const std::string& path);

}  // namespace lockstep
