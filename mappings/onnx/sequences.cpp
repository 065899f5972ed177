// Sequences are lists of tensors, and an optional is its content or none. A sequence never changes: each operator
// makes a new list. The walk itself answers for those whose length the run decides.

#include <algorithm>

#include "mappings/elements.h"
#include "mappings/onnx/arguments.h"
#include "mappings/onnx/element_types.h"
#include "ops/indexing/ops.h"

namespace lockstep::onnx {
namespace {

SourceValue sequence_of(const Values& tensors) { return SourceValue::list({tensors.begin(), tensors.end()}); }

/// The node's `position` counted from the front, or `last` where it is left out.
int64_t position_in(Call& call, const SourceValues& items, int64_t last) {
  const int64_t given = call.optional_integer("position").value_or(last);
  const int64_t position = given < 0 ? given + std::ssize(items) : given;
  if (position < 0 || position > last) {
    throw Error::bad_input("the position {} is out of range for a sequence of {}", given,
                           count_of(std::ssize(items), "tensor"));
  }
  return position;
}

SourceValue sequence_at(Call& call) {
  const SourceValue& sequence = call.argument_at(0);
  const SourceValues& items = sequence.items();
  const Value position = as_scalar(call.tensor("position"));
  if (!known_elements(position) && !items.empty()) {
    const Values tensors = sequence.values();
    if (std::ranges::all_of(tensors,
                            [&](Value tensor) { return identical(tensor.shape(), tensors.front().shape()); })) {
      return ops::take(ops::stacked(tensors, 0), ops::wrap_index(position, {.size = tensors.size()}));
    }
  }
  return items[position_in(call, items, std::ssize(items) - 1)];
}

SourceValue sequence_insert(Call& call) {
  SourceValues items = call.argument_at(0).items();
  items.insert(items.begin() + position_in(call, items, std::ssize(items)), call.argument("tensor"));
  return SourceValue::list(std::move(items));
}

SourceValue sequence_erase(Call& call) {
  SourceValues items = call.argument_at(0).items();
  items.erase(items.begin() + position_in(call, items, std::ssize(items) - 1));
  return SourceValue::list(std::move(items));
}

SourceValue split_to_sequence(Call& call) {
  constexpr int64_t kLongestSequence = 100'000;
  const Value x = input(call);
  const int64_t axis = normalize_axis(call.integer("axis"), x.rank());
  const Expr& size = x.size(axis);
  const bool keeps_axis = call.flag("keepdims") || call.has("split");
  Shape sizes = call.has("split") ? call.sizes("split") : Shape{1};
  if (!call.has("split") || call.tensor("split").rank() == 0) {
    const Expr length = sizes.front();
    ops::check_that(call.graph(), gt(length, 0), "SplitToSequence cannot cut parts of length 0");
    const int64_t count = ops::fix_size(call.graph(), ceil_div(size, length), "it is the length of a sequence");
    if (count > kLongestSequence)
      throw Error::bad_input("a sequence of {} tensors passes the limit of {}", count, kLongestSequence);
    sizes.assign(count, length);
    if (count > 0 && !length.is(1)) sizes.back() = size - length * (count - 1);
  }
  Values parts;
  Expr start = 0;
  for (const Expr& length : sizes) {
    parts.push_back(keeps_axis ? ops::narrowed(x, axis, start, length) : ops::selected(x, axis, start));
    start = start + length;
  }
  ops::check_that(call.graph(), eq(start, size),
                  format_text("SplitToSequence cannot cut axis {} of {} into {}", axis, x, sizes));
  return sequence_of(parts);
}

/// The reader also stacks what a loop collects with this, and then gives `when_empty`: the element type and the sizes
/// of one round's value.
Value concat_from_sequence(Call& call) {
  const Values tensors = call.argument_at(0).values();
  const SourceValue& when_empty = call.argument("when_empty");
  const int64_t axis = call.integer("axis");
  const bool stacks = call.flag("new_axis");
  if (!tensors.empty()) return stacks ? ops::stacked(tensors, axis) : ops::concatenated(tensors, axis);
  if (when_empty.is_none()) throw Error::bad_input("ConcatFromSequence needs at least one tensor");
  const auto dtype = find_dtype(when_empty.items()[0].number().integer());
  if (!dtype)
    throw Error::unsupported("the loop never runs, and its body does not declare the type of what it collects");
  Shape shape;
  for (const SourceValue& size : when_empty.items()[1].items()) shape.push_back(size.number());
  shape.insert(shape.begin() + normalize_axis(axis, std::ssize(shape) + 1), 0);
  return ops::filled(call.graph(), shape, 0, *dtype);
}

/// The reader turns Scan into a loop, and leaves to this mapping how many rounds that has.
Expr scan_length(Call& call) {
  const Values scanned = call.tensors("scanned");
  const std::vector<int64_t> axes = call.integers("axes");
  const Expr length = scanned.front().size(axes.front());
  for (size_t i = 1; i < scanned.size(); ++i) {
    ops::check_that(call.graph(), eq(scanned[i].size(axes[i]), length),
                    format_text("Scan needs inputs of one length, but it got {} and {}", scanned.front(), scanned[i]));
  }
  return length;
}

SourceValue optional_get_element(Call& call) {
  if (call.argument_at(0).is_none()) throw Error::bad_input("OptionalGetElement got an optional that holds nothing");
  return call.argument_at(0);
}

void add_sequences(MappingTable& table) {
  table.add("onnx::SequenceEmpty", [](Call& call) {
    call.waive("dtype");
    return SourceValue::list({});
  });
  table.add("onnx::SequenceConstruct", [](Call& call) { return call.argument_at(0); });
  table.add("onnx::SequenceLength",
            [](Call& call) { return ops::scalar(call.graph(), call.argument_at(0).items().size(), DType::I64); });
  table.add("onnx::SequenceAt", sequence_at);
  table.add("onnx::SequenceInsert", sequence_insert);
  table.add("onnx::SequenceErase", sequence_erase);
  table.add("onnx::SplitToSequence", split_to_sequence);
  table.add("onnx::ConcatFromSequence", concat_from_sequence);
  table.add("onnx::Scan", scan_length);
  table.add("onnx::Optional", [](Call& call) { return call.argument_at(0); });
  table.add("onnx::OptionalHasElement",
            [](Call& call) { return ops::scalar(call.graph(), !call.argument_at(0).is_none(), DType::Bool); });
  table.add("onnx::OptionalGetElement", optional_get_element);
}

const MappingGroup kSequences(add_sequences);

}  // namespace
}  // namespace lockstep::onnx
