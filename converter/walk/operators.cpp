#include <algorithm>
#include <array>

#include "converter/walk/markers.h"
#include "converter/walk/rows.h"
#include "converter/walk/walk.h"
#include "mappings/python/builtins.h"
#include "ops/build.h"
#include "ops/movement/ops.h"

// The part of the walk that calls a mapping, and that makes its result behave as PyTorch's would.
namespace lockstep::walk {
namespace {

using Handle = std::shared_ptr<SourceTensor>;

/// A converted model has one device and dense tensors, so these change no value.
constexpr std::array<std::string_view, 4> kPlacementArguments = {"device", "pin_memory", "non_blocking",
                                                                 "memory_format"};

void collect_tensors(const SourceValues& values, std::vector<Handle>& tensors) {
  for (const SourceValue& value : values) {
    if (value.is_tensor()) tensors.push_back(value.tensor());
    if (value.is_sequence()) collect_tensors(value.items(), tensors);
  }
}

bool is_settled(const SourceArgument& argument, const SourceValue& value, SourceFormat format) {
  if (argument.is_out || (argument.default_value && same_value(*argument.default_value, value))) return true;
  if (format == SourceFormat::Onnx) return false;
  if (argument.name == "layout") return value.is_number() && value.number().is(0);
  return std::count(kPlacementArguments.begin(), kPlacementArguments.end(), argument.name) != 0;
}

void write_in_place(const SourceValue& target, const SourceValue& result) {
  if (target.identity() == result.identity()) return;
  if (target.is_sequence()) {
    for (size_t i = 0; i < target.items().size(); ++i) write_in_place(target.items()[i], result.items().at(i));
  } else if (target.tensor()->storage() == result.tensor()->storage()) {
    // `squeeze_` and its like turn the tensor into another view of its storage.
    *target.tensor() = *result.tensor();
  } else {
    target.tensor()->write(result.value());
  }
}

/// An `out` tensor of another shape is replaced.
void write_out(Graph& graph, const SourceValue& target, const SourceValue& result) {
  if (target.is_sequence()) {
    for (size_t i = 0; i < target.items().size(); ++i) write_out(graph, target.items()[i], result.items().at(i));
    return;
  }
  SourceTensor& out = *target.tensor();
  const Value value = ops::to_dtype(result.value(), out.type().dtype);
  if (ops::decide(graph, same_shape(out.type().shape, value.shape()), "`out` is resized where its shape differs",
                  true)) {
    out.write(value);
  } else {
    out = SourceTensor(value);
  }
}

/// The order in memory that PyTorch gives a new result of this rank; empty for row-major.
AxisOrder result_order(const Instruction& instruction, const Call& call, const std::vector<Handle>& operands,
                       int64_t rank) {
  if (call.has("memory_format")) {
    const auto is_format = [](const Call::Argument& argument) { return argument.name == "memory_format"; };
    const Expr& code = std::find_if(call.arguments().begin(), call.arguments().end(), is_format)->value.number();
    if (const auto format = static_cast<MemoryFormat>(code.integer()); format != MemoryFormat::Preserve) {
      return order_of(format, rank);
    }
  }
  const auto mentions = [&](std::string_view word) { return instruction.op.find(word) != std::string::npos; };
  const bool keeps_any = instruction.pointwise || instruction.op.ends_with("_like") || mentions("::flip");
  const bool keeps_channels_last =
      (rank == 4 || rank == 5) && (mentions("conv") || mentions("pool") || mentions("upsample") ||
                                   mentions("batch_norm") || mentions("group_norm"));
  if (!keeps_any && !keeps_channels_last) return {};
  for (const Handle& operand : operands) {
    if (operand->type().rank() != rank) continue;
    if (keeps_any) return operand->order();
    const AxisOrder channels_last =
        order_of(rank == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d, rank);
    if (!operand->is_plain() && operand->order() == channels_last) return channels_last;
  }
  return {};
}

/// An optional that the run decides can be compared with None and unwrapped, and stored as any value can.
std::optional<SourceValue> apply_to_optional(Call& call) {
  const std::string& op = call.op();
  if (op == "aten::__is__" || op == "aten::__isnot__") {
    const SourceValue& a = call.argument_at(0);
    const SourceValue& b = call.argument_at(1);
    if (a.is_none() || b.is_none()) {
      const Expr present = as_maybe(a.is_none() ? b : a).present;
      return op == "aten::__is__" ? !present : present;
    }
  } else if (op == "aten::_unwrap_optional" || op == "prim::unchecked_unwrap_optional") {
    const Maybe maybe = as_maybe(call.argument_at(0));
    ops::check_that(call.graph(), maybe.present, "the model unwraps an optional value that is None");
    return maybe.value;
  } else if (op == "aten::append" || op == "aten::_set_item" || op == "aten::format" || op == "prim::Print") {
    return std::nullopt;
  }
  throw Error::unsupported("the run decides whether one of its arguments is None");
}

}  // namespace

Call Walk::make_call(const Instruction& instruction, const SourceValues& arguments) {
  std::vector<Call::Argument> named;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const SourceArgument& argument = instruction.arguments[i];
    named.push_back({argument.name, arguments[i], is_settled(argument, arguments[i], program_.format)});
  }
  Call::Details details{instruction.overload, std::ssize(instruction.results), instruction.opset};
  if (!instruction.blocks.empty()) {
    details.walk_block = [this, &instruction](size_t index, const SourceValues& inner) {
      return walk_block(instruction.blocks.at(index), inner);
    };
  }
  return {graph_, instruction.op, std::move(named), std::move(details)};
}

SourceValues Walk::spread(const Instruction& instruction, const SourceValue& result) const {
  const size_t count = instruction.results.size();
  // An operator without results may still write what its mapping gives, as `_foreach_add_` does.
  if (count == 0) return {result};
  if (count == 1) {
    const SourceType::Kind wanted = program_.variables[instruction.results[0]].type.kind;
    if (result.kind() != SourceValue::Kind::Tuple) return {result};
    if (wanted == SourceType::Kind::List) return {SourceValue::list(result.items())};
  }
  const SourceValues results = result.is_sequence() ? result.items() : SourceValues{result};
  if (results.size() < count)
    throw Error::unsupported("only {} of its {} results are supported", results.size(), count);
  return {results.begin(), results.begin() + static_cast<int64_t>(count)};
}

SourceValues Walk::apply(const Instruction& instruction, const SourceValues& arguments) {
  Call call = make_call(instruction, arguments);
  const Mapping* mapping = mapping_table().find(instruction.op, instruction.overload);
  const Mapping* builtin = python_builtins().find(instruction.op, instruction.overload);
  if (mapping == nullptr && builtin == nullptr) {
    failures_.push_back({&instruction, {}});
    skim(instruction);
    return {};
  }
  if (std::any_of(arguments.begin(), arguments.end(), is_maybe)) {
    if (const std::optional<SourceValue> result = apply_to_optional(call)) return {*result};
  }
  if (needs_rows(call)) {
    const SourceValue result = apply_to_rows(call);
    call.require_all_settled();
    return {result};
  }

  const auto is_tensor = [](const SourceValue& value) { return value.is_tensor(); };
  const bool makes_tensor_of_numbers = !arguments.empty() && arguments[0].is_number() &&
                                       instruction.results.size() == 1 &&
                                       program_.variables[instruction.results[0]].type.kind == SourceType::Kind::Tensor;
  if (builtin != nullptr && (mapping == nullptr || (std::none_of(arguments.begin(), arguments.end(), is_tensor) &&
                                                    !makes_tensor_of_numbers))) {
    const SourceValue result = (*builtin)(call);
    call.require_all_settled();
    return instruction.results.size() > 1 ? result.items() : SourceValues{result};
  }

  // A list that is unpacked at once has as many items as it has names.
  if (instruction.results.size() == 1 && !unpacked_.contains(instruction.results[0])) {
    if (const std::optional<Rows> rows = split_to_rows(call, size_control_ == SizeControl::Keep)) {
      kept_size_control_ |= rows->count().example().has_value();
      tensor_instructions_.insert(&instruction);
      return {rows->to_list()};
    }
  }

  SourceValues results = spread(instruction, (*mapping)(call));
  call.require_all_settled();
  finish_tensors(instruction, call, results);
  return results;
}

void Walk::finish_tensors(const Instruction& instruction, const Call& call, SourceValues& results) {
  SourceValues arguments;
  for (const Call::Argument& argument : call.arguments()) arguments.push_back(argument.value);
  std::vector<Handle> operands;
  collect_tensors(arguments, operands);
  std::vector<Handle> made;
  collect_tensors(results, made);
  if (made.empty()) return;
  tensor_instructions_.insert(&instruction);

  const bool tracked = std::any_of(operands.begin(), operands.end(), [](const Handle& x) { return x->requires_grad; });
  for (const Handle& tensor : made) {
    const auto shares = [&](const Handle& operand) { return operand->storage() == tensor->storage(); };
    if (tensor->is_view() || std::any_of(operands.begin(), operands.end(), shares)) continue;
    const TensorType& type = tensor->type();
    if (is_floating(real_dtype(type.dtype))) {
      tensor->requires_grad = tracked && grad_enabled_;
      if (!grad_enabled_) tensor->storage()->contents() = ops::detach(tensor->read());
    }
    if (program_.format == SourceFormat::Onnx || !tensor->is_plain()) continue;
    const AxisOrder order = result_order(instruction, call, operands, type.rank());
    if (!std::is_sorted(order.begin(), order.end())) tensor->set_layout(dense_layout(type.shape, order));
  }

  size_t next_out = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const SourceArgument& argument = instruction.arguments[i];
    if (argument.is_out) {
      write_out(graph_, arguments[i], results.at(next_out));
      results[next_out++] = arguments[i];
    } else if (i == 0 && argument.written && functional_name(instruction.op) != instruction.op) {
      write_in_place(arguments[0], results[0]);
      results[0] = arguments[0];
    }
  }

  made.clear();
  collect_tensors(results, made);
  for (size_t i = 0; i < made.size(); ++i)
    probes_.push_back({made[i]->read(), instruction.origin, static_cast<int>(i)});
}

}  // namespace lockstep::walk
