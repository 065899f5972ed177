#include "runtime/execution/executor.h"

#include "core/graph/at_origin.h"
#include "ops/structure/numbers.h"
#include "ops/structure/ops.h"

namespace lockstep {

std::vector<Tensor> Executor::run(const StagedBlock& main, const std::vector<Tensor>& arguments) {
  Residents residents;
  for (const Tensor& argument : arguments) residents.push_back({argument});
  std::vector<Tensor> results;
  for (const Resident& result : run_block(main, residents)) results.push_back(to_host(result));
  parts_.device.synchronize();
  return results;
}

Executor::Residents Executor::run_block(const StagedBlock& block, const Residents& arguments) {
  assign(block.block->parameters, arguments);
  for (const Stage& stage : block.stages) {
    for (const Node* node : stage.piece.prelude) at_origin_of(*node, [&] { run_prelude(*node); });
    if (!stage.piece.nodes.empty()) run_piece(stage.piece);
    if (stage.control != nullptr) at_origin_of(*stage.control, [&] { run_control(stage); });
    for (const Value value : stage.last_uses) values_[value.id()] = {};
  }
  return fetch(block.block->results);
}

void Executor::run_prelude(const Node& node) {
  if (node.is("check")) {
    check_condition(node, parts_.bindings);
    return;
  }
  const auto [numbers, dims, dtype] = ops::LiteralAttributes::of(node);
  values_[node.output().id()] = {ops::tensor_of(parts_.bindings.substitute(numbers), dtype, dims)};
}

void Executor::run_piece(const Piece& piece) {
  const Residents inputs = fetch(piece.inputs);
  TensorTypes types;
  for (const Resident& input : inputs) types.push_back(type_of(input.tensor));
  const std::shared_ptr<const Plan> plan = parts_.planner.plan_for(piece, types, parts_.bindings);
  assign(piece.outputs, parts_.workspace.run(plan, inputs, piece.wanted_on_host, parts_.options));
}

void Executor::run_control(const Stage& stage) {
  const Node& node = *stage.control;
  const Residents inputs = fetch(node.inputs());
  if (node.is("bind")) {
    bind_number(node, to_host(inputs[0]), parts_.bindings);
    return;
  }
  const Residents results = node.is("while") ? run_while(stage.bodies[0], inputs)
                                             : run_block(stage.bodies[is_true(to_host(inputs[0])) ? 0 : 1], {});
  bind_sizes(node.outputs(), results);
  assign(node.outputs(), results);
}

Executor::Residents Executor::run_while(const StagedBlock& body, Residents carried) {
  for (int64_t round = 0;; ++round) {
    const bool again = is_true(to_host(carried.front()));
    carried.erase(carried.begin());
    if (!again) return carried;
    check_round(round);
    bind_sizes(body.block->parameters, carried);
    carried = run_block(body, carried);
  }
}

Executor::Residents Executor::fetch(const Values& values) const {
  Residents residents;
  for (const Value value : values) {
    residents.push_back(value.constant() ? Resident{value.constant()} : values_[value.id()]);
    if (!residents.back().tensor) throw Error::internal("{} is read before it is computed", value);
  }
  return residents;
}

void Executor::assign(const Values& values, const Residents& residents) {
  for (size_t i = 0; i < values.size(); ++i) values_[values[i].id()] = residents[i];
}

void Executor::bind_sizes(const Values& values, const Residents& residents) {
  for (size_t i = 0; i < values.size(); ++i)
    parts_.binders.bind(values[i], residents[i].tensor.dims(), parts_.bindings);
}

Tensor Executor::to_host(const Resident& resident) const {
  return resident.on_host ? resident.tensor : parts_.device.to_host(resident.tensor);
}

}  // namespace lockstep
