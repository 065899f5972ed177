// ONNX's sequence operators on a list whose length the run decides.

#include "converter/walk/rows.h"
#include "mappings/elements.h"
#include "ops/build.h"

namespace lockstep::walk {
namespace {

Value concat_from_sequence(const Rows& rows, Call& call) {
  const int64_t axis = call.integer("axis");
  const bool stacks = call.flag("new_axis");
  // What a loop collects may have no rows, and then has their type all the same.
  if (!call.argument("when_empty").is_none() && !rows.ragged_axis) return ops::move_axis(rows.joined.value(), 0, axis);
  Call joining(call.graph(), stacks ? "aten::stack" : "aten::cat", {{"tensors", rows.to_list()}, {"dim", axis}}, {});
  return apply_to_rows(joining).value();
}

}  // namespace

std::optional<SourceValue> apply_onnx_to_rows(const Rows& rows, Call& call) {
  const std::string& op = call.op();
  if (op == "onnx::Identity" || op == "onnx::Optional" || op == "onnx::OptionalGetElement") return rows.to_list();
  if (op == "onnx::OptionalHasElement") return ops::scalar(call.graph(), true, DType::Bool);
  if (op == "onnx::SequenceLength") return ops::scalar(call.graph(), rows.count(), DType::I64);
  if (op == "onnx::SequenceAt") return rows.item(element_of(call.tensor("position")));
  if (op == "onnx::SequenceInsert" && !call.has("position")) return rows.with(call.argument("tensor")).to_list();
  if (op == "onnx::ConcatFromSequence") return concat_from_sequence(rows, call);
  return std::nullopt;
}

}  // namespace lockstep::walk
