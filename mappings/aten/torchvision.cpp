#include "mappings/aten/layers.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/indexing/ops.h"
#include "ops/sorting/ops.h"
#include "ops/vision/compose.h"
#include "ops/vision/ops.h"

namespace lockstep::aten {
namespace {

Value nms(Call& call) {
  const auto [scores, order] = ops::sort(with_rank(call, call.tensor("scores"), 1), {.descending = true});
  const Value boxes = with_rank(call, call.tensor("dets"), 2);
  ops::check_that(call.graph(), eq(boxes.size(0), scores.size(0)), "nms takes a score for each box");
  const Value keep = ops::nms(ops::take(boxes, order), call.tensor_as("iou_threshold", DType::F64));
  return ops::take(order, ops::squeezed(ops::nonzero_positions(keep), 1));
}

Value roi_align(Call& call) {
  const Value regions = with_rank(call, call.tensor("rois"), 2);
  return ops::roi_align(call.tensor("input"), ops::narrowed(regions, 1, 1, 4),
                        ops::to_dtype(ops::selected(regions, 1, 0), DType::I64),
                        {.height = call.number("pooled_height"),
                         .width = call.number("pooled_width"),
                         .scale = call.number("spatial_scale"),
                         .sampling_ratio = call.integer("sampling_ratio"),
                         .aligned = call.flag("aligned")});
}

Values roi_pool(Call& call) {
  const auto [y, indices] = ops::roi_pool(call.tensor("input"), call.tensor("rois"),
                                          {.output_size = {call.number("pooled_height"), call.number("pooled_width")},
                                           .scale = call.real("spatial_scale")});
  return {y, ops::to_dtype(indices, DType::I32)};
}

Value deform_conv2d(Call& call) {
  // The offsets' sizes say as much as `offset_groups`.
  call.waive({"mask", "offset_groups"});
  const Shape pads = {call.number("pad_h"), call.number("pad_w")};
  return ops::deform_conv(call.tensor("input"), call.tensor("weight"), call.tensor("offset"),
                          call.flag("use_mask") ? call.tensor("mask") : Value(), call.tensor("bias"),
                          {.strides = {call.integer("stride_h"), call.integer("stride_w")},
                           .pads_before = pads,
                           .pads_after = pads,
                           .dilations = {call.integer("dilation_h"), call.integer("dilation_w")},
                           .groups = call.integer("groups")});
}

void add_torchvision(MappingTable& table) {
  table.add("torchvision::nms", nms);
  table.add("torchvision::roi_align", roi_align);
  table.add("torchvision::roi_pool", roi_pool);
  table.add("torchvision::deform_conv2d", deform_conv2d);
}

const MappingGroup kTorchvision(add_torchvision);

}  // namespace
}  // namespace lockstep::aten
