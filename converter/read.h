#pragma once

#include <string>
#include <vector>

#include "converter/program.h"

namespace lockstep {

/// Tells a model's format by its content. Throws bad input, naming the cause, for anything that is no model:
/// a missing, empty or truncated file, a web page, a Git LFS pointer, bare weights, a pickled module.
SourceFormat detect_format(const std::string& path);

/// Of the LibTorch that would run. Throws bad input where there is none, or it is not the one that Lockstep was built
/// for.
std::string libtorch_version();

struct ReadOptions {
  std::string method = "forward";
  /// Libraries of custom operators to load into LibTorch first.
  std::vector<std::string> torch_libraries;
};

/// Reads a TorchScript, `torch.export` or ONNX file, loading the module that it needs.
Program read_program(const std::string& path, const ReadOptions& options = {});

/// The tensors in a file of any kind: those that `read_tensor_file` knows, an ONNX `.pb`, or what `torch.save`
/// wrote. The latter's are named by path, or by position where there are no keys.
NamedTensors read_any_tensor_file(const std::string& path);

// The `onnx` module exports these as `extern "C"` `lockstep_read_onnx` and `lockstep_read_onnx_tensor`.
using ReadOnnx = void(const std::string& path, Program& program);
using ReadOnnxTensor = void(const std::string& path, NamedTensor& tensor);

}  // namespace lockstep
