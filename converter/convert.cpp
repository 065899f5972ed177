#include "converter/convert.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "converter/shared_storage.h"
#include "converter/walk/markers.h"
#include "converter/walk/rows.h"
#include "converter/walk/walk.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "runtime/execution/interpreter.h"
#include "runtime/transforms/transforms.h"

namespace lockstep {
namespace {

using Kind = SourceValue::Kind;

/// Turns a program's constants into values of one graph, which the walk may change.
class ConstantLoader {
 public:
  explicit ConstantLoader(Graph& graph) : graph_(graph) {}

  SourceValue load(const SourceValue& stored, const std::string& path = {}) {
    if (stored.kind() < Kind::Stored) return stored;
    if (const auto seen = loaded_.find(stored.identity()); seen != loaded_.end()) return seen->second;
    return loaded_[stored.identity()] =
               stored.kind() == Kind::Stored ? load_tensor(stored.stored()) : load_parts(stored, path);
  }

  /// The name in the model of a storage or a container.
  const std::string& path_of(const void* cell) const { return paths_.at(cell); }
  const std::vector<std::string>& trained() const { return trained_; }

 private:
  SourceValue load_tensor(const StoredTensor& stored) {
    const auto tensor = std::make_shared<SourceTensor>(graph_.constant(stored.tensor, stored.name));
    if (!stored.strides.empty()) tensor->set_layout({to_shape(stored.strides), 0});
    tensor->wrapped = stored.wrapped;
    tensor->requires_grad = stored.trained;
    if (stored.trained) trained_.push_back(stored.name);
    paths_[tensor->storage().get()] = stored.name.empty() ? "constant" : stored.name;
    return tensor;
  }

  SourceValue load_parts(const SourceValue& stored, const std::string& path) {
    SourceValues parts = walk::parts_of(stored);
    const SourceValues keys = walk::keys_of(stored);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].kind() < Kind::Stored) continue;
      const std::string step = keys[i].is_text() ? keys[i].text() : to_string(keys[i]);
      parts[i] = load(parts[i], path.empty() ? step : path + "." + step);
    }
    const SourceValue copy = walk::with_parts(stored, parts);
    paths_[copy.identity()] = path;
    return copy;
  }

  Graph& graph_;
  std::unordered_map<const void*, SourceValue> loaded_;
  std::unordered_map<const void*, std::string> paths_;
  std::vector<std::string> trained_;
};

/// One attempt at a conversion.
class Converter {
 public:
  Converter(const Program& program, const Signature& signature, walk::SizeControl size_control)
      : program_(program), signature_(signature), walk_(program, graph(), size_control), constants_(graph()) {}

  Conversion run() {
    model_.inputs = signature_.inputs;
    for (const ModelInput& input : model_.inputs) {
      graph().parameter(input.type);
      for (const Expr& symbol : symbols_in(product(input.type.shape))) graph().reserve_symbol(*symbol.symbol_name());
    }
    for (const Expr& condition : signature_.size_conditions) {
      if (!ops::decide(graph(), condition, "the file was exported for such sizes")) {
        throw Error::bad_input("the file was exported for sizes where {}, and the inputs break that", condition);
      }
    }
    Conversion conversion;
    try {
      if (walk_with_state()) conversion.model = pruned(model_);
    } catch (const Error& error) {
      if (error.code() != ExitCode::Unsupported) throw;
      conversion.unsupported.push_back({.op = program_.method, .count = 1, .reason = error.what()});
    }
    summarize(conversion);
    return conversion;
  }

  bool kept_size_control() const { return walk_.kept_size_control(); }

 private:
  Graph& graph() const { return *model_.graph; }

  /// Whether an argument is left at a default that may hold tensors. Each call gets a copy of it.
  bool takes_default(size_t parameter) const {
    const std::optional<SourceValue>& value = program_.parameters[parameter].default_value;
    return value && value->kind() >= Kind::Stored && value->identity() == signature_.pattern[parameter].identity();
  }

  /// Calls follow each other as the rounds of a loop do, and whatever a call changes in the constants is state.
  bool walk_with_state() {
    SourceValues roots;
    for (VariableId id = 0; id < std::ssize(program_.variables); ++id) {
      if (const std::optional<SourceValue>& constant = program_.variables[id].constant) {
        walk_.set(id, roots.emplace_back(constants_.load(*constant)));
      }
    }
    // Views of one buffer convert as copies, so a write to one must not go unnoticed.
    for (const SourceValues& group : overlapping_constants(program_)) {
      Storage& first = *constants_.load(group.front()).tensor()->storage();
      for (const SourceValue& other : group) constants_.load(other).tensor()->storage()->may_alias(first, true);
    }
    const walk::Snapshot before(roots, false);
    walk::Repetition calls(graph(), before, {});
    const walk::Walk::Mark start = walk_.mark();
    const Block* call = calls.settle([&](const SourceValues&) {
      walk_.rewind(start);
      return walk_once() ? std::optional(SourceValues()) : std::nullopt;
    });
    if (call == nullptr) return false;

    add_state(calls);
    Block& main = graph().main();
    main.parameters.insert(main.parameters.end(), call->parameters.begin(), call->parameters.end());
    main.nodes.insert(main.nodes.end(), call->nodes.begin(), call->nodes.end());
    main.results.insert(main.results.end(), call->results.begin(), call->results.end());
    main.results.insert(main.results.end(), written_.begin(), written_.end());
    model_.probes = walk_.probes();
    return true;
  }

  bool walk_once() {
    Block& main = graph().main();
    const SourceValues inputs(main.parameters.begin(), main.parameters.end());
    std::vector<std::shared_ptr<Storage>> passed;
    for (const SourceValue& input : inputs) passed.push_back(input.tensor()->storage());
    SourceValues arguments = signature_.arguments([&](size_t input) { return inputs[input]; });
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (takes_default(i)) arguments[i] = ConstantLoader(graph()).load(signature_.pattern[i]);
    }
    const SourceValues results = walk_.walk_block(program_.main, arguments);
    if (!walk_.failures().empty()) return false;
    main.results.clear();
    model_.outputs.clear();
    for (const auto& [name, value] : flatten_outputs(program_, results)) {
      model_.outputs.push_back(name);
      main.results.push_back(value.is_number() ? walk::number_as_tensor(graph(), value.number()) : value.value());
    }
    model_.written.clear();
    written_.clear();
    for (size_t i = 0; i < inputs.size(); ++i) note_if_written(i, *inputs[i].tensor(), *passed[i]);
    return true;
  }

  /// The caller reads the memory that it has passed, just as the rest of a program would.
  void note_if_written(size_t position, const SourceTensor& input, Storage& passed) {
    const std::string& name = model_.inputs[position].name;
    if (input.storage().get() != &passed)
      throw Error::unsupported("the model gives its input '{}' other memory, as `out=` of another shape does", name);
    Value after;
    try {
      after = passed.read();
    } catch (const Error& error) {
      if (error.code() != ExitCode::Unsupported) throw;
      throw Error::unsupported("the model writes to a tensor that may share memory with its input '{}'", name)
          .add_line("Write to a clone() of it.");
    }
    if (after == graph().main().parameters[position]) return;
    model_.written.push_back(position);
    written_.push_back(after);
  }

  void add_state(const walk::Repetition& calls) {
    const std::vector<std::string> paths = calls.paths([&](const void* cell) { return constants_.path_of(cell); });
    const Values initial = calls.initial();
    std::map<std::string, int> uses;
    for (size_t i = 0; i < paths.size(); ++i) {
      const int use = uses[paths[i]]++;
      model_.state.push_back(
          {use == 0 ? paths[i] : format_text("{}#{}", paths[i], use), evaluate_constant(initial[i])});
    }
    model_.parameters = constants_.trained();
    std::erase_if(model_.parameters, [&](const std::string& name) { return uses.contains(name); });
  }

  void summarize(Conversion& conversion) const {
    std::set<const Instruction*> counted;
    for (const auto& [instruction, reason] : walk_.failures()) {
      if (!counted.insert(instruction).second) continue;
      auto& list = conversion.unsupported;
      const auto same_op = [&](const UnsupportedOperator& entry) { return entry.op == instruction->op; };
      const auto entry = std::find_if(list.begin(), list.end(), same_op);
      ++(entry != list.end() ? *entry : list.emplace_back(instruction->op, 0, *instruction->origin, reason)).count;
    }
    counted.insert(walk_.tensor_instructions().begin(), walk_.tensor_instructions().end());
    std::map<std::string, int64_t> counts;
    for (const Instruction* instruction : counted) ++counts[instruction->op];
    for (const auto& [op, count] : counts) conversion.operators.push_back({op, count});
  }

  const Program& program_;
  const Signature& signature_;
  Model model_{.graph = std::make_shared<Graph>()};
  walk::Walk walk_;
  ConstantLoader constants_;
  /// What the latest walk has left in the inputs of `Model::written`.
  Values written_;
};

}  // namespace

const Model& Conversion::require_model() const {
  if (!model) throw unsupported_error(unsupported);
  return *model;
}

Conversion convert(const Program& program, const Signature& signature) {
  Converter general(program, signature, walk::SizeControl::Keep);
  Conversion conversion = general.run();
  if (conversion.model || !general.kept_size_control()) return conversion;
  // What follows a branch on sizes may need the very numbers that keeping the branch has left open.
  return Converter(program, signature, walk::SizeControl::Fix).run();
}

Error unsupported_error(const std::vector<UnsupportedOperator>& unsupported) {
  Error error = Error::unsupported("the model has {}", count_of(std::ssize(unsupported), "unsupported operator"));
  for (const UnsupportedOperator& entry : unsupported) {
    const std::string place = to_string(entry.first_place);
    error.add_line(
        format_text("{}, {}{}{}", entry.op, count_of(entry.count, "use"), place.empty() ? "" : ", first ", place));
    if (!entry.reason.empty()) error.add_line("  " + entry.reason);
  }
  const auto is_transform = [](const UnsupportedOperator& entry) {
    return entry.op == "higher_order::wrap_with_autocast" || entry.op.starts_with("torch._functorch.");
  };
  if (std::ranges::any_of(unsupported, is_transform))
    error.add_line("Save the program's run_decompositions(), which writes out autocast, vmap and their like.");
  return error;
}

std::vector<std::string> supported_operators() {
  std::set<std::string> names;
  for (std::string& name : mapping_table().names()) names.insert(std::move(name));
  for (std::string& name : walk::Walk::own_operators()) names.insert(std::move(name));
  return {names.begin(), names.end()};
}

}  // namespace lockstep
