#include "converter/walk/walk.h"

#include <algorithm>

#include "converter/walk/columns.h"
#include "converter/walk/markers.h"
#include "converter/walk/rows.h"
#include "converter/walk/stated_types.h"
#include "mappings/python/builtins.h"
#include "ops/build.h"

namespace lockstep::walk {
namespace {

using Kind = SourceValue::Kind;
using TypeKind = SourceType::Kind;
using Arguments = const SourceValues&;

bool is_instance(const SourceValue& value, const SourceType& type) {
  const auto all_are = [](const SourceValues& items, const SourceType& element) {
    return std::all_of(items.begin(), items.end(), [&](const SourceValue& item) { return is_instance(item, element); });
  };
  const auto is_number_of = [&](Expr::Type wanted) { return value.is_number() && value.number().type() == wanted; };
  const auto is_of = [&](const SourceType& element) { return is_instance(value, element); };
  switch (type.kind) {
    case TypeKind::Any: return true;
    case TypeKind::None: return value.is_none();
    case TypeKind::Bool: return is_number_of(Expr::Type::Bool);
    case TypeKind::Int: return is_number_of(Expr::Type::Int);
    case TypeKind::Float: return is_number_of(Expr::Type::Real);
    case TypeKind::Complex: return value.kind() == Kind::Complex;
    case TypeKind::Number: return is_number_of(Expr::Type::Int) || is_number_of(Expr::Type::Real);
    case TypeKind::Text: return value.is_text();
    case TypeKind::Device: return value.kind() == Kind::Device;
    case TypeKind::Tensor: return value.is_tensor();
    case TypeKind::Optional: return value.is_none() || is_of(type.elements.at(0));
    case TypeKind::Union: return std::any_of(type.elements.begin(), type.elements.end(), is_of);
    case TypeKind::List:
      if (has_open_length(value))
        throw Error::unsupported("it is not supported on a list whose length depends on the run");
      return value.kind() == Kind::List && all_are(value.items(), type.elements.at(0));
    case TypeKind::Tuple:
      return value.kind() == Kind::Tuple &&
             (type.elements.empty() || std::equal(value.items().begin(), value.items().end(), type.elements.begin(),
                                                  type.elements.end(), is_instance));
    case TypeKind::Dict:
      return value.kind() == Kind::Dict && all_are(keys_of(value), type.elements.at(0)) &&
             all_are(parts_of(value), type.elements.at(1));
    case TypeKind::Object: return value.kind() == Kind::Object && value.object().class_name == type.name;
  }
  return false;
}

Expr is_instance_of_any(const SourceValue& value, const std::vector<SourceType>& types) {
  const SourceType any_of{.kind = TypeKind::Union, .elements = types};
  if (is_either(value)) return is_instance_of_any(as_either(value).when_true, types);
  if (!is_maybe(value)) return is_instance(value, any_of);
  const Maybe maybe = as_maybe(value);
  return choose(maybe.present, is_instance_of_any(maybe.value, types), is_instance({}, any_of));
}

SourceValues unpack(Graph& graph, const SourceValue& sequence, size_t count) {
  if (is_held_as_columns(sequence))
    throw Error::unsupported("a list of tuples whose length depends on the run cannot be unpacked");
  const Expr length = is_rows(sequence) ? Rows::of(sequence).count() : Expr(sequence.items().size());
  ops::check_that(graph, eq(length, count), format_text("cannot unpack {} items into {} variables", length, count));
  if (!is_rows(sequence)) return sequence.items();
  SourceValues items;
  for (size_t i = 0; i < count; ++i) items.push_back(Rows::of(sequence).item(i));
  return items;
}

SourceValue make_dict(Arguments arguments) {
  SourceEntries entries;
  for (size_t i = 0; i + 1 < arguments.size(); i += 2) {
    std::erase_if(entries, [&](const auto& entry) { return same_value(entry.first, arguments[i]); });
    entries.emplace_back(arguments[i], arguments[i + 1]);
  }
  return SourceValue::dict(std::move(entries));
}

SourceValue& attribute(Arguments arguments, bool create) {
  SourceObject& object = arguments.at(0).object();
  const std::string& name = arguments.at(1).text();
  if (SourceValue* found = object.find(name)) return *found;
  if (!create) throw Error::bad_input("{} has no attribute `{}`", object.class_name, name);
  return object.attributes.emplace_back(name, SourceValue()).second;
}

std::string message_of(const SourceValue& text) {
  if (!is_either(text)) return python_text(text);
  return message_of(as_either(text).when_true) + ", or " + message_of(as_either(text).when_false);
}

}  // namespace

Walk::Walk(const Program& program, Graph& graph, SizeControl size_control)
    : program_(program),
      graph_(graph),
      size_control_(size_control),
      values_(program.variables.size()),
      lookahead_(program) {}

const std::map<std::string_view, Walk::Evaluator>& Walk::evaluators() {
  using Step = const Instruction&;
  using Results = SourceValues;
  const Evaluator unpacking = [](Walk& walk, Step step, Arguments x) {
    return unpack(walk.graph_, x.at(0), step.results.size());
  };
  static const std::map<std::string_view, Evaluator> kEvaluators = {
      {"prim::If",
       [](Walk& walk, Step step, Arguments x) {
         const auto side = [&](bool holds) { return walk.walk_block(step.blocks.at(holds ? 0 : 1), {}); };
         return walk.branch(step, to_bool(x.at(0).number()), x, side);
       }},
      {"prim::Loop", [](Walk& walk, Step step, Arguments x) { return walk.loop(step, x); }},
      {"prim::ListConstruct", [](Walk&, Step, Arguments x) { return Results{SourceValue::list(x)}; }},
      {"prim::TupleConstruct", [](Walk&, Step, Arguments x) { return Results{SourceValue::tuple(x)}; }},
      {"prim::DictConstruct", [](Walk&, Step, Arguments x) { return Results{make_dict(x)}; }},
      {"prim::ListUnpack", unpacking},
      {"prim::TupleUnpack", unpacking},
      {"prim::TupleSlice",
       [](Walk&, Step, Arguments x) {
         const auto first = x.at(0).items().begin();
         return Results{SourceValue::tuple({first + x.at(1).number().integer(), first + x.at(2).number().integer()})};
       }},
      {"prim::GetAttr", [](Walk&, Step, Arguments x) { return Results{attribute(x, false)}; }},
      {"prim::SetAttr",
       [](Walk&, Step, Arguments x) {
         attribute(x, true) = x.at(2);
         return Results{};
       }},
      {"prim::CreateObject",
       [](Walk& walk, Step step, Arguments) {
         return Results{SourceValue::object({.class_name = walk.program_.variables[step.results.at(0)].type.name})};
       }},
      {"prim::isinstance",
       [](Walk&, Step step, Arguments x) { return Results{is_instance_of_any(x.at(0), step.types)}; }},
      {"prim::unchecked_cast",
       [](Walk& walk, Step step, Arguments x) {
         const bool narrows = walk.program_.variables[step.results.at(0)].type.kind != TypeKind::Optional;
         return Results{narrows && is_maybe(x.at(0)) ? as_maybe(x[0]).value : x[0]};
       }},
      {"prim::Uninitialized", [](Walk&, Step, Arguments) { return Results{unset()}; }},
      {"prim::RaiseException",
       [](Walk& walk, Step, Arguments x) -> Results {
         walk.raised_ = true;
         const std::string kind = x.size() > 1 && x[1].is_text() ? x[1].text() : "an exception";
         throw Error::bad_input("the model raises {}: {}", kind.substr(kind.rfind('.') + 1), message_of(x.at(0)));
       }},
      {"aten::is_grad_enabled", [](Walk& walk, Step, Arguments) { return Results{walk.grad_enabled_}; }},
      {"aten::set_grad_enabled",
       [](Walk& walk, Step, Arguments x) {
         if (!x.at(0).number().is_constant()) throw Error::unsupported("the gradient mode must be known at conversion");
         walk.grad_enabled_ = x[0].number().truth();
         return Results{};
       }},
  };
  return kEvaluators;
}

std::vector<std::string> Walk::own_operators() {
  std::vector<std::string> names = python_builtins().names();
  for (const auto& entry : evaluators()) names.emplace_back(entry.first);
  return names;
}

void Walk::rewind(const Mark& mark) {
  probes_.resize(mark.probes);
  failures_.resize(mark.failures);
}

SourceValues Walk::walk_block(const SourceBlock& block, const SourceValues& arguments) {
  if (arguments.size() != block.parameters.size()) {
    throw Error::bad_input("a subgraph takes {}, but gets {}", count_of(std::ssize(block.parameters), "input"),
                           arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) set(block.parameters[i], arguments[i]);
  if (&block == &program_.main) has_stated_sizes_ = has_stated_sizes(program_, arguments);
  for (const Instruction& instruction : block.instructions) step(instruction);
  SourceValues results;
  for (const VariableId result : block.results) results.push_back(values_[result]);
  if (&block == &program_.main) aliases_.require_current(results);
  return results;
}

void Walk::step(const Instruction& instruction) {
  SourceValues arguments;
  for (const SourceArgument& argument : instruction.arguments) arguments.push_back(values_[argument.variable]);
  SourceValues results;
  const bool had_failed = !failures_.empty();
  try {
    const Graph::OriginScope scope(graph_, instruction.origin);
    results = evaluate(instruction, simplified(std::move(arguments)));
    for (size_t i = 0; i < std::min(results.size(), instruction.results.size()) && !had_failed; ++i) {
      // Results that nothing reads, such as those kept for a backward pass, differ between PyTorch's own kernels.
      const std::optional<StatedType>& stated = program_.variables[instruction.results[i]].stated;
      if (stated && lookahead_.affects_results(instruction.results[i]))
        require_as_stated(*stated, results[i], has_stated_sizes_);
    }
  } catch (Error& error) {
    if (error.code() == ExitCode::Unsupported) {
      failures_.push_back({&instruction, error.what()});
    } else if (!had_failed) {
      // After a failure the values are incomplete, and an error says nothing about the model.
      error.add_place(to_string(*instruction.origin));
      throw;
    }
  }
  if (results.size() < instruction.results.size()) results.resize(instruction.results.size(), unknown());
  for (size_t i = 0; i < instruction.results.size(); ++i) set(instruction.results[i], std::move(results[i]));
}

SourceValues Walk::evaluate(const Instruction& instruction, const SourceValues& arguments) {
  if (!failures_.empty() && std::any_of(arguments.begin(), arguments.end(), is_unknown)) {
    skim(instruction);
    return {};
  }
  aliases_.require_current(arguments);
  const auto evaluator = evaluators().find(instruction.op);
  return evaluator == evaluators().end() ? apply(instruction, arguments)
                                         : evaluator->second(*this, instruction, arguments);
}

void Walk::skim(const Instruction& instruction) {
  const std::string& op = instruction.op;
  if (!evaluators().contains(op) && python_builtins().find(op, instruction.overload) == nullptr) {
    if (mapping_table().find(op, instruction.overload) == nullptr) failures_.push_back({&instruction, {}});
  }
  const auto gives_tensor = [&](VariableId result) { return program_.variables[result].type.kind == TypeKind::Tensor; };
  if (!op.starts_with("prim::") && std::any_of(instruction.results.begin(), instruction.results.end(), gives_tensor)) {
    tensor_instructions_.insert(&instruction);
  }
  for (const SourceBlock& block : instruction.blocks)
    walk_block(block, SourceValues(block.parameters.size(), unknown()));
}

}  // namespace lockstep::walk
