#pragma once

#include <memory>
#include <string>
#include <vector>

#include "app/options.h"
#include "converter/signature.h"
#include "parity/trials/tensor_files.h"

namespace lockstep {

/// The user's specs and files of inputs.
struct GivenInputs {
  InputSpecs specs;
  /// The first file, read; and all of them, to be read one at a time.
  std::vector<GivenTensors> files;
  std::shared_ptr<const TensorFiles> all;
  /// For each tensor of the first file, a number for each axis: 0 where all files agree on its size, and else one that
  /// the axes share whose sizes are equal in every file.
  NamedTensors varying_axes;

  /// Looks into every file, so that a bad one is named before the slow work.
  explicit GivenInputs(const ModelOptions& options);
  bool empty() const { return specs.empty() && files.empty(); }
};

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
