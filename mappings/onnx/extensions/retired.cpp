// Experimental operators of the first opsets, which the standard has dropped and old files still hold.

#include "mappings/onnx/extensions/signature.h"

namespace lockstep::onnx {
namespace {

Value affine(Call& call) { return input(call) * call.real("alpha") + call.real("beta"); }

Value image_scaler(Call& call) {
  const Value x = input(call);
  require_rank(call, x, 4, 4);
  const Value y = x * call.real("scale");
  return call.has("bias") ? y + along_axis(ops::vector_of(call.graph(), call.numbers("bias"), x.dtype()), 1, 4) : y;
}

void add_retired(MappingTable& table) {
  table.add("onnx::Affine", with_signature({{"X"}, {{"alpha", 1.0}, {"beta", 0.0}}}, affine));
  table.add("onnx::ImageScaler", with_signature({{"input"}, {{"scale", 1.0}}}, image_scaler));
  table.add("onnx::DynamicSlice", with_signature({{"data", "starts", "ends", "axes?"}}, same_as("onnx::Slice")));
}

const MappingGroup kRetired(add_retired);

}  // namespace
}  // namespace lockstep::onnx
