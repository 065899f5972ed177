#pragma once

#include <gtest/gtest.h>

#include "app/written_engine.h"
#include "core/system/shared_library.h"
#include "tests/support/scratch_folder.h"
#include "writer/onnx_file.h"
#include "writer/translate.h"

namespace lockstep {

class WithOnnxRuntime : public testing::Test {
 protected:
  void SetUp() override {
    if (!SharedLibrary::has_module("onnxruntime")) GTEST_SKIP() << "this build has no ONNX Runtime";
  }
};

/// Throws unsupported where the writer refuses.
inline writer::OnnxModel translated(const Model& model, int64_t opset = writer::kDefaultOpset) {
  writer::Translation translation = writer::translate(model, opset);
  if (!translation.model) throw unsupported_error(translation.unsupported);
  return std::move(*translation.model);
}

/// A model as ONNX Runtime runs its file.
class Written {
 public:
  explicit Written(const Model& model, int64_t opset = writer::kDefaultOpset,
                   int64_t most_inline_bytes = writer::kMostInlineBytes)
      : file_(translated(model, opset), folder_ / "model.onnx", most_inline_bytes),
        engine_(open_written_onnx(file_.temporary_path(), model,
                                  {.subject = {.graph = std::make_shared<Model>(model)}, .threads = 1})),
        instance_(engine_->start({})) {}

  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const {
    DrawTape draws(0);
    std::vector<Tensor> outputs;
    for (const NamedTensor& output : instance_->call({inputs, draws}).outputs) outputs.push_back(output.tensor);
    return outputs;
  }

 private:
  ScratchFolder folder_;
  writer::OnnxFile file_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Instance> instance_;
};

}  // namespace lockstep
