#include "ops/indexing/ops.h"
#include "ops/vision/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

Value write_nms(const Call& call) {
  Graph& graph = call.graph();
  const Value given = call.input();
  const Expr& count = given.size(-2);
  const Expr lists = product({given.shape().begin(), given.shape().end() - 2});
  const Value corners = reshaped(given, {lists, count, 4});
  // A box whose corners are swapped overlaps nothing, where ONNX would swap them back.
  const Value first = narrowed(corners, 2, 0, 2);
  const Value boxes = concatenated({first, maximum(first, narrowed(corners, 2, 2, 2))}, 2);
  const Value scores = broadcast_to(to_dtype(count - indices(graph, count), boxes.dtype()), {lists, 1, count});
  const Value threshold = reshaped(to_dtype(call.input(1), DType::F32), {1});
  const Value kept = call.emit_as({DType::I64, {graph.fresh_size("kept"), 3}}, "NonMaxSuppression",
                                  {boxes, scores, vector_of(graph, {count}), threshold});
  const Value places = selected(kept, 1, 0) * count + selected(kept, 1, 2);
  const Value marks =
      put(filled(graph, {lists * count}, false, DType::Bool), places, filled(graph, places.shape(), true, DType::Bool));
  return reshaped(marks, call.output().shape());
}

Values write_roi_pool(const Call& call) {
  const auto [output_size, scale] = RoiPoolAttributes::of(call.node());
  const Shape pooled = {call.output().size(2), call.output().size(3)};
  if (!is_constant(pooled)) throw Error::unsupported("MaxRoiPool gives a fixed size, not {}", output_size);
  return {call.emit("MaxRoiPool", call.node().inputs(), {{"pooled_shape", to_dims(pooled)}, {"spatial_scale", scale}}),
          call.refuse(call.output(1).type(), "MaxRoiPool does not tell where its maxima lie")};
}

void add_vision(RuleTable& table) {
  table.add("nms", computed_in(DType::F32, write_nms));
  table.add("roi_pool", write_roi_pool);
}

const RuleGroup kVision(add_vision);

}  // namespace
}  // namespace lockstep::writer
