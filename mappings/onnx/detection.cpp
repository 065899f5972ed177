#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"
#include "ops/sorting/ops.h"
#include "ops/vision/compose.h"
#include "ops/vision/ops.h"

namespace lockstep::onnx {
namespace {

/// Boxes as their lower and then their upper corner, from any two opposite corners or from a centre and sizes.
Value as_corners(Value boxes, bool from_centre) {
  const Value first = ops::narrowed(boxes, -1, 0, 2);
  const Value second = ops::narrowed(boxes, -1, 2, 2);
  if (from_centre) return ops::concatenated({first - second / 2, first + second / 2}, -1);
  return ops::concatenated({ops::minimum(first, second), ops::maximum(first, second)}, -1);
}

Value non_max_suppression(Call& call) {
  Graph& graph = call.graph();
  const Value scores = call.tensor("scores");
  require_rank(call, scores, 3, 3);
  require_rank(call, call.tensor("boxes"), 3, 3);
  const Value boxes = as_corners(ops::reshaped(call.tensor("boxes"), {scores.size(0), scores.size(2), 4}),
                                 call.flag("center_point_box"));
  const auto scalar_or_zero = [&](const char* name, DType dtype) {
    return has_elements(call, name) ? as_scalar(call.tensor_as(name, dtype)) : ops::scalar(graph, 0, dtype);
  };

  // Suppression takes quadratic time, and a detector's threshold rules out nearly all of its boxes.
  const Value threshold = has_elements(call, "score_threshold") ? as_scalar(call.tensor("score_threshold")) : Value();
  Expr candidates = scores.size(2);
  if (threshold) {
    const Value counts = ops::sum(ops::to_dtype(ops::greater(scores, threshold), DType::I64), {.axes = {2}});
    candidates = ops::read_size(ops::maximum(ops::max(counts, {.axes = {0, 1}}), 0), "candidates");
  }
  const auto [best, order] =
      ops::topk(threshold ? ops::where(ops::is_nan(scores), threshold, scores) : scores, {.k = candidates});
  const Value firsts = along_axis(ops::indices(graph, scores.size(0)) * scores.size(2), 0, 3);
  Value keep =
      ops::nms(ops::take(ops::flattened(boxes, 0, 1), firsts + order), scalar_or_zero("iou_threshold", boxes.dtype()));
  if (threshold) keep = ops::logical_and(keep, ops::greater(best, threshold));
  const Value number = ops::cumsum(ops::to_dtype(keep, DType::I64));
  keep = ops::logical_and(keep, ops::less_equal(number, scalar_or_zero("max_output_boxes_per_class", DType::I64)));

  const Value found = ops::nonzero_positions(keep);
  const auto column = [&](int64_t index) { return ops::narrowed(found, 1, index, 1); };
  const Value box = ops::take(ops::flattened(order), (column(0) * scores.size(1) + column(1)) * candidates + column(2));
  return ops::concatenated({ops::narrowed(found, 1, 0, 2), box}, 1);
}

Value roi_align(Call& call) {
  const ops::RoiAlignOptions options{.height = positive(call, "output_height"),
                                     .width = positive(call, "output_width"),
                                     .scale = call.real("spatial_scale"),
                                     .sampling_ratio = call.integer("sampling_ratio"),
                                     .aligned = choice<bool>(call, "coordinate_transformation_mode",
                                                             {{"output_half_pixel", false}, {"half_pixel", true}}),
                                     .largest = choice<bool>(call, "mode", {{"avg", false}, {"max", true}})};
  return ops::roi_align(input(call), input(call, 1), input(call, 2), options);
}

Value max_roi_pool(Call& call) {
  return ops::roi_pool(input(call), input(call, 1),
                       {.output_size = call.sizes("pooled_shape"), .scale = call.real("spatial_scale")})
      .y;
}

void add_detection(MappingTable& table) {
  table.add("onnx::NonMaxSuppression", non_max_suppression);
  table.add("onnx::RoiAlign", roi_align);
  table.add("onnx::MaxRoiPool", max_roi_pool);
}

const MappingGroup kDetection(add_detection);

}  // namespace
}  // namespace lockstep::onnx
