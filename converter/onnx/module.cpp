// What the `onnx` module exports.

#include "converter/onnx/lowering.h"
#include "converter/onnx/taps.h"
#include "converter/onnx/tensors.h"
#include "converter/read.h"
#include "mappings/onnx/element_types.h"

using lockstep::NamedTensor;
using lockstep::Program;
namespace reader = lockstep::onnx;

extern "C" {
lockstep::ReadOnnx lockstep_read_onnx;
lockstep::ReadOnnxTensor lockstep_read_onnx_tensor;
reader::TapModel lockstep_tap_onnx;
}

void lockstep_read_onnx(const std::string& path, Program& program) {
  const reader::ModelRecord model = reader::read_model_record(path);
  reader::Standard standard(model);
  reader::ProgramBuilder builder(program);
  reader::lower_model(model, standard, builder);
}

void lockstep_read_onnx_tensor(const std::string& path, NamedTensor& tensor) {
  const reader::TensorRecord record = reader::read_tensor_record(path);
  if (!reader::find_dtype(record.element_type)) {
    throw lockstep::Error::bad_input("{} holds a tensor of ONNX's element type {}, which Lockstep lacks", path,
                                     reader::element_type_name(record.element_type));
  }
  tensor = {record.name, reader::TensorLoader(path).load(record)};
}

void lockstep_tap_onnx(const std::string& path, const reader::TapRequest& request, reader::TappedModel& model) {
  model = reader::tap_model(path, request);
}
