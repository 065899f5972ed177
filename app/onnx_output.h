#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "app/verify.h"
#include "writer/onnx_file.h"

namespace lockstep {

/// The files that may be written beside an ONNX model at `path`: its weights, and its initial state.
std::vector<std::string> companions_of_onnx(const std::string& path);

/// A converted model as the ONNX file that a job asks for. Nothing is at the job's destination until `commit`.
class OnnxOutput {
 public:
  OnnxOutput(const ConvertJob& job, const Model& model);

  /// Where there are any, there is no file.
  const std::vector<UnsupportedOperator>& unsupported() const { return unsupported_; }
  /// The file in ONNX Runtime. `request.subject.graph` is the model.
  std::unique_ptr<Engine> open(EngineRequest request) const;
  /// Puts the files in place, and says so in `outcome`.
  void commit(JobResult& outcome);

 private:
  std::string path_;
  /// With its gradients, where the job asks for them.
  Model written_;
  std::vector<UnsupportedOperator> unsupported_;
  std::optional<writer::OnnxFile> file_;
  std::optional<OutputFile> state_;
};

}  // namespace lockstep
