#include "runtime/execution/executor.h"

#include <algorithm>

#include "core/graph/at_origin.h"
#include "ops/structure/numbers.h"
#include "ops/structure/ops.h"

namespace lockstep {
namespace {

using Access = Resident::Access;

/// The stored graph says which sizes a value has. A plan for a range relies on that, and would else read amiss.
void check_sizes(const Resident& resident, Value parameter, const Extent& extent, const Bindings& bindings) {
  Dims expected = parameter.dims();
  if (extent.axis) expected[*extent.axis] = bindings.substitute(extent.length).integer();
  if (resident.dims() != expected)
    throw Error::bad_input("a value has the sizes {}, but the model states {}", resident.dims(), expected);
}

}  // namespace

Residents Executor::run(const StagedBlock& main, Residents arguments, const std::vector<bool>& kept, bool on_device) {
  for (size_t i = 0; i < kept.size(); ++i) {
    if (kept[i] || on_device) is_kept_[main.block->results[i].id()] = true;
  }
  Residents results = run_block(main, std::move(arguments));
  for (size_t i = 0; i < results.size(); ++i) {
    if (kept[i]) continue;
    const Resident result = parts_.mover.trimmed(std::move(results[i]));
    results[i] = on_device ? parts_.mover.to_device(result) : parts_.mover.to_host(result);
  }
  return results;
}

Residents Executor::run_block(const StagedBlock& block, Residents arguments) {
  assign(block.block->parameters, std::move(arguments));
  for (const Stage& stage : block.stages) {
    for (const Node* node : stage.piece.prelude) at_origin_of(*node, [&] { run_prelude(*node); });
    if (stage.piece.nodes.empty()) {
      release(stage.dropped_by_piece);
    } else {
      run_piece(stage);
    }
    if (stage.control != nullptr) at_origin_of(*stage.control, [&] { run_control(stage); });
    release(stage.dropped_after);
  }
  Residents results = fetch(block.block->results);
  release(block.dropped_with_results);
  return results;
}

void Executor::run_prelude(const Node& node) {
  if (node.is("check")) {
    check_condition(node, parts_.bindings);
    return;
  }
  const auto [numbers, dims, dtype] = ops::LiteralAttributes::of(node);
  values_[node.output().id()] = {ops::tensor_of(parts_.bindings.substitute(numbers), dtype, dims), true, Access::Own};
}

void Executor::run_piece(const Stage& stage) {
  const Piece& piece = stage.piece;
  TensorTypes types;
  for (const Value input : piece.inputs) types.push_back({input.dtype(), to_shape(held(input).dims())});
  const std::shared_ptr<const PiecePlan> planned = parts_.planner.plan_for(piece, types, parts_.bindings);
  const Specialization& specialization = planned->specialization;
  Residents arguments = gather_arguments(*planned);
  release(stage.dropped_by_piece);
  for (size_t i = 0; i < arguments.size(); ++i) {
    Resident& argument = arguments[i];
    // A loop could write more than the tensor holds, so it gets a copy rather than a log.
    const bool may_write =
        argument.is_last_reference() && (argument.access == Access::Own || (argument.is_lent() && !piece.in_loop));
    if (planned->plan.overwrites[i] && !may_write) argument = parts_.mover.copy_of(std::move(argument));
  }

  std::vector<bool> wanted_on_host = specialization.wanted_on_host;
  for (size_t i = 0; i < wanted_on_host.size(); ++i) {
    const auto& [source, extent] = specialization.results[i];
    if (is_kept_[source.id()] || extent.axis) wanted_on_host[i] = false;
  }
  Residents results = parts_.workspace.run({planned, &planned->plan}, std::move(arguments), wanted_on_host,
                                           parts_.undo_log, parts_.options);
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [source, extent] = specialization.results[i];
    Resident& result = values_[source.id()] = std::move(results[i]);
    result.axis = extent.axis;
    if (!extent.axis) continue;
    result.length = parts_.bindings.substitute(extent.length).integer();
    // No log would cover an append to it.
    if (specialization.shortens && result.is_lent()) result.access = Access::ReadOnly;
  }
}

Residents Executor::gather_arguments(const PiecePlan& planned) {
  const Specialization& specialization = planned.specialization;
  const ResidentMover& mover = parts_.mover;
  HostValues host(specialization);
  for (const Value input : specialization.host_inputs) host.set(input, to_host(held(input)));
  for (const Node* node : specialization.host_nodes) host.run(*node, parts_.bindings);
  for (const Value output : specialization.host_outputs) {
    const Tensor tensor = host.find(output);
    values_[output.id()] = {output.producer()->op().view ? tensor.clone() : tensor, true, Access::Own};
  }

  Residents arguments;
  for (const auto& [source, extent] : specialization.parameters) {
    const Value parameter = planned.plan.graph->main().parameters[arguments.size()];
    if (!source) {
      arguments.push_back({ops::tensor_of({parts_.bindings.substitute(extent.length)}, DType::I64, {})});
      continue;
    }
    Resident computed;
    if (std::ranges::count(specialization.host_inputs, source) == 0) computed.tensor = host.find(source);
    // The new form stands in for the old from here on, so that a loop resizes or uploads a tensor once.
    Resident& argument = computed.tensor ? computed : held(source);
    if (planned.serves_range) check_sizes(argument, parameter, extent, parts_.bindings);
    if (argument.axis || extent.axis) argument = mover.resized(std::move(argument), parameter.dims(), extent.axis);
    if (planned.plan.places[parameter.id()].kind == Plan::Place::Kind::External)
      argument = mover.to_device(std::move(argument));
    arguments.push_back(argument);
  }
  return arguments;
}

void Executor::run_control(const Stage& stage) {
  const Node& node = *stage.control;
  Residents inputs = fetch(node.inputs());
  release(stage.dropped_by_control);
  if (node.is("bind")) {
    bind_number(node, to_host(inputs[0]), parts_.bindings);
    return;
  }
  Residents results = node.is("while") ? run_while(stage.bodies[0], std::move(inputs))
                                       : run_block(stage.bodies[is_true(to_host(inputs[0])) ? 0 : 1], {});
  bind_sizes(node.outputs(), results);
  assign(node.outputs(), std::move(results));
}

Residents Executor::run_while(const StagedBlock& body, Residents carried) {
  for (int64_t round = 0;; ++round) {
    const bool again = is_true(to_host(carried.front()));
    carried.erase(carried.begin());
    if (!again) return carried;
    check_round(round);
    bind_sizes(body.block->parameters, carried);
    carried = run_block(body, std::move(carried));
  }
}

Resident& Executor::held(Value value) {
  Resident& resident = values_[value.id()];
  if (!resident.tensor) throw Error::internal("{} is read before it is computed", value);
  return resident;
}

Residents Executor::fetch(const Values& values) {
  Residents residents;
  for (const Value value : values) residents.push_back(value.constant() ? Resident{value.constant()} : held(value));
  return residents;
}

void Executor::assign(const Values& values, Residents residents) {
  for (size_t i = 0; i < values.size(); ++i) values_[values[i].id()] = std::move(residents[i]);
}

void Executor::release(const Values& values) {
  for (const Value value : values) values_[value.id()] = {};
}

void Executor::bind_sizes(const Values& values, const Residents& residents) {
  for (size_t i = 0; i < values.size(); ++i) parts_.binders.bind(values[i], residents[i].dims(), parts_.bindings);
}

}  // namespace lockstep
