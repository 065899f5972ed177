#include <algorithm>
#include <array>
#include <span>

#include "converter/walk/markers.h"
#include "converter/walk/result_layout.h"
#include "converter/walk/rows.h"
#include "converter/walk/walk.h"
#include "mappings/python/builtins.h"
#include "mappings/quantized/tensor.h"
#include "ops/build.h"
#include "ops/movement/ops.h"
#include "runtime/planning/liveness.h"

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
    if (quantized::is_quantized(value)) tensors.push_back(quantized::part(value, "codes").tensor());
  }
}

bool is_settled(const SourceArgument& argument, const SourceValue& value, SourceFormat format) {
  if (argument.is_out || (argument.default_value && same_value(*argument.default_value, value))) return true;
  if (format == SourceFormat::Onnx) return false;
  if (argument.name == "layout") return value.is_number() && value.number().is(0);
  return std::count(kPlacementArguments.begin(), kPlacementArguments.end(), argument.name) != 0;
}

void write_in_place(const SourceValue& target, const SourceValue& result, bool recorded) {
  if (target.identity() == result.identity()) return;
  if (target.is_sequence()) {
    for (size_t i = 0; i < target.items().size(); ++i)
      write_in_place(target.items()[i], result.items().at(i), recorded);
  } else if (target.tensor()->storage() == result.tensor()->storage()) {
    // `squeeze_` and its like turn the tensor into another view of its storage.
    *target.tensor() = *result.tensor();
  } else {
    target.tensor()->write(result.value(), recorded);
  }
}

/// An `out` tensor of another shape is replaced.
void write_out(Graph& graph, const SourceValue& target, const SourceValue& result, bool recorded) {
  if (target.is_sequence()) {
    for (size_t i = 0; i < target.items().size(); ++i)
      write_out(graph, target.items()[i], result.items().at(i), recorded);
    return;
  }
  SourceTensor& out = *target.tensor();
  const Value value = ops::to_dtype(result.value(), out.type().dtype);
  if (ops::decide(graph, same_shape(out.type().shape, value.shape()), "`out` is resized where its shape differs",
                  true)) {
    out.write(value, recorded);
  } else {
    out = SourceTensor(value);
  }
}

bool writes_text(const std::string& op) {
  return op == "aten::str" || op == "aten::format" || op == "aten::percentFormat";
}

/// Whether an operator looks at the items of its lists and tuples, rather than only moving them.
bool looks_inside(const std::string& op) {
  return op == "aten::eq" || op == "aten::ne" || op == "aten::__contains__" || op == "aten::count" ||
         op == "aten::index" || op == "aten::join" || writes_text(op) || python_builtins().find(op) == nullptr;
}

std::optional<Expr> open_question(std::span<const SourceValue> values, bool deep) {
  for (const SourceValue& value : values) {
    if (is_maybe(value)) return as_maybe(value).present;
    if (is_either(value)) return as_either(value).condition;
    if (!deep || !value.is_sequence()) continue;
    if (std::optional<Expr> question = open_question(value.items(), true)) return question;
  }
  return std::nullopt;
}

/// The condition on which an argument's kind or text depends, for an operator that needs to know.
std::optional<Expr> open_question(const std::string& op, const SourceValues& arguments) {
  // A container stores such a value as it does any other.
  const bool stores = op == "aten::append" || op == "aten::_set_item";
  return open_question(std::span(arguments).first(arguments.size() - (stores ? 1 : 0)), looks_inside(op));
}

/// With every number fixed. A message may show a formula in its place, but a key or a compared text may not.
SourceValues spelled_out(Graph& graph, SourceValues values) {
  for (SourceValue& value : values) {
    if (value.is_tensor() || has_open_length(value))
      throw Error::unsupported("the text of {} is known only in a run", value);
    if (value.is_sequence()) value = with_parts(value, spelled_out(graph, value.items()));
    if (!value.is_number() || value.number().is_constant()) continue;
    const std::optional<Expr> example = value.number().example();
    if (!example) throw Error::unsupported("the text of {} is known only in a run", value);
    ops::decide(graph, eq(value.number(), *example), "the model makes a text of it");
    value = *example;
  }
  return values;
}

/// A gradient inside a `while` cannot follow what the loop carries back through the earlier iterations.
void require_within_round(Call& call) {
  const Values inputs = call.tensors("inputs");
  const auto has_gradient = [](const Node& node) { return node.op().gradient_kind != GradientKind::Zero; };
  for (const Node* node : ancestors_of(call.tensors("outputs"), has_gradient)) {
    for (const Value value : values_read_by(*node)) {
      if (value.producer() != nullptr || value.constant() || !is_floating(real_dtype(value.dtype()))) continue;
      const auto is_from_before = [&](Value input) { return input.producer() != nullptr && input.id() < value.id(); };
      if (std::ranges::any_of(inputs, is_from_before))
        throw Error::unsupported(
            "this gradient may pass through earlier iterations of a loop whose length the run decides");
    }
  }
}

bool is_flag_from_data(const SourceValue& value) {
  return value.is_number() && value.number().type() == Expr::Type::Bool && !value.number().example();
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
  const bool needs_text = writes_text(instruction.op) && lookahead_.affects_results(instruction.results.at(0));
  Call call = make_call(instruction, needs_text ? spelled_out(graph_, arguments) : arguments);
  const Mapping* mapping = mapping_table().find(instruction.op, instruction.overload);
  const Mapping* builtin = python_builtins().find(instruction.op, instruction.overload);
  if (mapping == nullptr && builtin == nullptr) {
    failures_.push_back({&instruction, {}});
    skim(instruction);
    return {};
  }
  if (const std::optional<Expr> question = open_question(instruction.op, arguments)) {
    return apply_in_each_case(instruction, *question, arguments);
  }
  if (const Mapping* overload = quantized::find_overload(call, builtin != nullptr))
    return apply_mapping(instruction, *overload, call, arguments);
  if (needs_rows(call)) {
    const SourceValue result = apply_to_rows(call);
    call.require_all_settled();
    return {result};
  }

  // A list that is unpacked at once has as many items as it has names.
  if (instruction.results.size() == 1 && !lookahead_.is_unpacked(instruction.results[0])) {
    if (const std::optional<Rows> rows = make_rows(call, size_control_ == SizeControl::Keep)) {
      kept_size_control_ |= rows->count().example().has_value();
      if (arguments[0].is_tensor()) tensor_instructions_.insert(&instruction);
      return {rows->to_list()};
    }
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

  return apply_mapping(instruction, *mapping, call, arguments);
}

SourceValues Walk::apply_in_each_case(const Instruction& instruction, const Expr& condition,
                                      const SourceValues& arguments) {
  return branch(instruction, condition, arguments, [&](bool) {
    SourceValues results = apply(instruction, simplified(arguments, looks_inside(instruction.op)));
    results.resize(instruction.results.size(), unknown());
    return results;
  });
}

SourceValues Walk::apply_mapping(const Instruction& instruction, const Mapping& mapping, Call& call,
                                 const SourceValues& arguments) {
  if (instruction.op == "aten::grad" && while_depth_ > 0) require_within_round(call);
  const int first_new_value = graph_.value_count();
  SourceValues results;
  try {
    results = spread(instruction, mapping(call));
    call.require_all_settled();
  } catch (const Error& error) {
    // A mapping needs most flags fixed, and a flag has only two values to try.
    const auto flag = std::find_if(arguments.begin(), arguments.end(), is_flag_from_data);
    if (error.code() != ExitCode::Unsupported || flag == arguments.end()) throw;
    return apply_in_each_case(instruction, flag->number(), arguments);
  }
  finish_tensors(instruction, call, first_new_value, results);
  return results;
}

void Walk::finish_tensors(const Instruction& instruction, const Call& call, int first_new_value,
                          SourceValues& results) {
  SourceValues arguments;
  for (const Call::Argument& argument : call.arguments()) arguments.push_back(argument.value);
  std::vector<Handle> operands;
  collect_tensors(arguments, operands);
  std::vector<Handle> made;
  collect_tensors(results, made);
  if (made.empty()) return;
  tensor_instructions_.insert(&instruction);

  const bool tracked = std::any_of(operands.begin(), operands.end(), [](const Handle& x) { return x->requires_grad; });
  const bool is_in_place = !instruction.arguments.empty() && instruction.arguments[0].written;
  for (const Handle& tensor : made) {
    if (std::count(operands.begin(), operands.end(), tensor) != 0) continue;
    const auto shares = [&](const Handle& operand) { return operand->storage() == tensor->storage(); };
    const bool is_alias = tensor->is_view() || std::any_of(operands.begin(), operands.end(), shares);
    const TensorType& type = tensor->type();
    if (is_floating(real_dtype(type.dtype))) {
      // A mapping that has nothing to do gives an older value, which `aten::grad` must tell from this tensor.
      const bool is_borrowed = lookahead_.takes_gradients() && tensor->read().id() < first_new_value;
      Value& contents = tensor->storage()->contents();
      if (!is_alias) {
        tensor->requires_grad |= tracked && grad_enabled_;
        if (!grad_enabled_) contents = ops::detach(contents);
        if (is_borrowed) contents = ops::reshape(contents, {.shape = type.shape});
      } else if (!is_in_place && (!grad_enabled_ || is_borrowed)) {
        *tensor = *(grad_enabled_ ? tensor->distinct() : tensor->detached());
      }
    }
    const bool is_laid_out = !tensor->is_plain() || !tensor->is_layout_known || tensor->storage()->may_be_another();
    if (!is_alias && !is_laid_out && program_.format != SourceFormat::Onnx)
      lay_out(*tensor, instruction, call, operands);
  }

  size_t next_out = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const SourceArgument& argument = instruction.arguments[i];
    if (argument.is_out) {
      write_out(graph_, arguments[i], results.at(next_out), grad_enabled_);
      results[next_out++] = arguments[i];
    } else if (i == 0 && argument.written && functional_name(instruction.op) != instruction.op) {
      write_in_place(arguments[0], results[0], grad_enabled_);
      results[0] = arguments[0];
    }
  }

  made.clear();
  collect_tensors(results, made);
  for (size_t i = 0; i < made.size(); ++i)
    probes_.push_back({made[i]->read(), instruction.origin, static_cast<int>(i)});
}

}  // namespace lockstep::walk
