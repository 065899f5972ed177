#include "app/inspect.h"

#include <algorithm>
#include <map>
#include <set>

#include "app/source_model.h"
#include "mappings/table.h"
#include "ops/kernel.h"
#include "ops/structure/ops.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

using Counts = std::map<std::string, int64_t>;

std::vector<OperatorCount> commonest_first(std::vector<OperatorCount> list) {
  std::stable_sort(list.begin(), list.end(), [](const auto& a, const auto& b) { return a.count > b.count; });
  return list;
}

std::vector<OperatorCount> commonest_first(const Counts& counts) {
  std::vector<OperatorCount> list;
  for (const auto& [op, count] : counts) list.push_back({op, count});
  return commonest_first(std::move(list));
}

/// A node without operands is a constant of its plan, and needs no kernel.
bool lacks_cuda_kernel(const Node& node) {
  return !node.op().control && !node.inputs().empty() && !node.op().cuda_dtypes.contains(kernel_dtype(node));
}

/// What a pass over all of a graph's blocks finds.
struct GraphContents {
  Counts ops;
  Counts cuda_host_ops;
  /// The op of each source instruction, by its number.
  std::map<int64_t, std::string> instructions;
  std::map<int, Tensor> weights;
  std::vector<std::string> guards;

  void add(const Block& block) {
    add_weights(block.results);
    for (const Node* node : block.nodes) {
      ++ops[node->op().name];
      if (lacks_cuda_kernel(*node)) ++cuda_host_ops[node->op().name];
      if (!node->origin()->op.empty()) instructions.emplace(node->origin()->instruction, node->origin()->op);
      add_weights(node->inputs());
      if (node->is("check")) add_guard(ops::CheckAttributes::of(*node));
      for (const Block* body : node->bodies()) add(*body);
    }
  }

  void add_weights(const Values& values) {
    for (const Value value : values) {
      if (value && value.constant() && !value.name().empty()) weights.emplace(value.id(), value.constant());
    }
  }

  void add_guard(const ops::CheckAttributes& check) {
    if (check.guard) guards.push_back(format_text("{}: {}", check.condition, check.message));
  }
};

void describe_inputs(const std::vector<ModelInput>& inputs, Inspection& inspection) {
  for (const ModelInput& input : inputs) {
    inspection.inputs.push_back({input.name, to_string(InputSpec{.value = TensorSpec{input.type, input.range}})});
  }
}

void describe_model(const Model& model, Inspection& inspection) {
  const Block& main = model.graph->main();
  for (size_t index = 0; index < model.outputs.size(); ++index) {
    inspection.outputs.push_back({model.outputs[index], to_string(main.results[index].type())});
  }
  for (const auto& [name, initial] : model.state) inspection.state.push_back({name, to_string(initial)});
  auto written = main.results.end() - std::ssize(model.written);
  for (const size_t input : model.written)
    inspection.written.push_back({model.inputs[input].name, to_string((written++)->type())});

  GraphContents contents;
  contents.add(main);
  std::set<const void*> counted;  // Tied weights count once.
  for (const auto& [id, weight] : contents.weights) {
    if (!counted.insert(weight.data()).second) continue;
    inspection.weight_count += weight.count();
    inspection.weight_bytes += weight.byte_size();
  }
  if (inspection.source_operators.empty()) {
    Counts sources;
    for (const auto& [number, op] : contents.instructions) ++sources[op];
    inspection.source_operators = commonest_first(sources);
  }
  inspection.guards = std::move(contents.guards);
  inspection.native_ops = commonest_first(contents.ops);
  inspection.cuda_host_ops = commonest_first(contents.cuda_host_ops);
  inspection.graph = to_string(*model.graph);
}

void count_instructions(const SourceBlock& block, std::map<std::string, UnsupportedOperator>& uses) {
  for (const Instruction& instruction : block.instructions) {
    ++uses.try_emplace(instruction.op, UnsupportedOperator{instruction.op, 0, *instruction.origin}).first->second.count;
    for (const SourceBlock& inner : instruction.blocks) count_instructions(inner, uses);
  }
}

void judge_by_name(const Program& program, Inspection& inspection) {
  std::map<std::string, UnsupportedOperator> uses;
  count_instructions(program.main, uses);
  const std::vector<std::string> supported = supported_operators();
  const auto is_known = [&](const std::string& op) {
    return std::binary_search(supported.begin(), supported.end(), op);
  };
  Counts counts;
  for (const auto& [op, use] : uses) {
    if (op.starts_with("prim::")) continue;
    counts[op] = use.count;
    if (!is_known(op) && !is_known(functional_name(op))) inspection.unsupported.push_back(use);
  }
  inspection.needs_inputs = true;
  inspection.source_operators = commonest_first(counts);
}

void describe_source(Program program, const GivenInputs& inputs, Inspection& inspection) {
  inspection.format = to_string(program.format);
  bool takes_arguments = false;
  for (size_t index = 0; index < program.parameters.size(); ++index) {
    const SourceType& type = program.variables[program.main.parameters[index]].type;
    inspection.arguments.push_back({program.parameters[index].name, to_string(type)});
    takes_arguments |= !program.parameters[index].default_value;
  }
  if (takes_arguments && inputs.empty() && program.stated_inputs.empty()) return judge_by_name(program, inspection);

  const SourceModel source(std::move(program), inputs);
  describe_inputs(source.signature.inputs, inspection);
  Conversion conversion = convert(source.program, source.signature);
  inspection.source_operators = commonest_first(std::move(conversion.operators));
  inspection.unsupported = std::move(conversion.unsupported);
  if (conversion.model) describe_model(*conversion.model, inspection);
}

}  // namespace

Inspection run_job(const InspectJob& job) {
  open_runtime(job.runtime);
  const GivenInputs inputs(job.model);
  Inspection inspection{.path = job.model.path};
  if (is_lks_file(job.model.path)) {
    const MappedFile file(job.model.path);
    const Model model = read_lks(file);
    inspection.verified = read_verification(file);
    inspection.format = to_string(SourceFormat::Lockstep);
    describe_inputs(model.inputs, inspection);
    describe_model(model, inspection);
  } else {
    describe_source(read_source(job.model), inputs, inspection);
  }
  return inspection;
}

}  // namespace lockstep
