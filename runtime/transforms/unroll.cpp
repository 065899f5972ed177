#include "runtime/transforms/unroll.h"

#include <cstring>
#include <deque>

#include "core/graph/rewriter.h"
#include "runtime/execution/interpreter.h"
#include "runtime/execution/run_checks.h"

namespace lockstep {
namespace {

template <typename T>
T take_front(std::deque<T>& queue) {
  if (queue.empty()) throw Error::internal("a call went another way when it was repeated");
  T front = std::move(queue.front());
  queue.pop_front();
  return front;
}

/// What the data decided, in the order that it did.
struct Decisions {
  std::deque<bool> branches;
  std::deque<Tensor> numbers;
};

class RepeatedDraws final : public Draws {
 public:
  void add(const Tensor& drawn) { draws_.push_back(drawn); }

  void draw(const Node&, const std::vector<Tensor>&, const Tensor& output) override {
    const Tensor drawn = take_front(draws_);
    if (drawn.byte_size() != output.byte_size()) throw Error::internal("the draw {} was {} before", output, drawn);
    std::memcpy(output.data(), drawn.data(), output.byte_size());
  }

 private:
  std::deque<Tensor> draws_;
};

class Unroller final : public Rewriter {
 public:
  Unroller(const Graph& source, Graph& target, Decisions& decisions)
      : Rewriter(source, target), decisions_(decisions), binders_(source) {}

 private:
  void rewrite(const Node& node) override {
    if (node.is("bind")) {
      bind_number(node, take_front(decisions_.numbers), bindings());
    } else if (node.is("if")) {
      assign(node.outputs(), write_out(*node.bodies()[take_front(decisions_.branches) ? 0 : 1], {}));
    } else if (node.is("while")) {
      Values carried = mapped(node.inputs());
      carried.erase(carried.begin());
      while (take_front(decisions_.branches)) {
        carried = write_out(*node.bodies().front(), carried);
        carried.erase(carried.begin());
      }
      assign(node.outputs(), carried);
    } else if (!node.is("check")) {
      Rewriter::rewrite(node);
    }
  }

  Values write_out(const Block& block, const Values& arguments) {
    assign(block.parameters, arguments);
    for (const Node* node : block.nodes) visit(*node);
    return mapped(block.results);
  }

  void assign(const Values& variables, const Values& values) {
    for (size_t i = 0; i < variables.size(); ++i) binders_.bind(variables[i], values[i].dims(), bindings());
    map(variables, values);
  }

  Decisions& decisions_;
  SizeBinders binders_;
};

}  // namespace

UnrolledCall unroll_call(const Model& model, const std::vector<Tensor>& inputs, const std::vector<Tensor>& state,
                         const std::shared_ptr<Device>& device, Draws* draws) {
  Decisions decisions;
  auto repeated = std::make_unique<RepeatedDraws>();
  const auto on_node = [&](const Node& node, const std::vector<Tensor>& operands, std::vector<Tensor>& outputs) {
    if (node.is("bind")) decisions.numbers.push_back(operands[0]);
    if (node.is("random")) repeated->add(outputs[0]);
  };
  const auto on_branch = [&](const Node&, bool condition) { decisions.branches.push_back(condition); };
  interpret(model, inputs, state, {.device = device, .draws = draws, .on_node = on_node, .on_branch = on_branch});

  Model unrolled = model;
  unrolled.graph = std::make_shared<Graph>();
  unrolled.probes.clear();
  Unroller unroller(*model.graph, *unrolled.graph, decisions);
  bind_arguments(model, inputs, state, unroller.bindings());
  for (ModelInput& input : unrolled.inputs) input.type = unroller.bindings().substitute(input.type);
  unroller.run();
  return {std::move(unrolled), std::move(repeated)};
}

}  // namespace lockstep
