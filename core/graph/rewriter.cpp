#include "core/graph/rewriter.h"

#include "core/graph/at_origin.h"

namespace lockstep {

Rewriter::Rewriter(const Graph& source, Graph& target) : source_(source), target_(target) {
  target_.continue_symbols_of(source_);
}

void Rewriter::run() { rewrite_block(source_.main()); }

bool Rewriter::is_mapped(Value source) const {
  return source.id() < std::ssize(mapped_) && static_cast<bool>(mapped_[source.id()]);
}

Value Rewriter::mapped(Value source) {
  if (!source) return {};
  if (!is_mapped(source)) {
    if (!source.constant()) {
      throw Error::internal("a transform needs {}, the result of {}, but has not made it", source,
                            source.producer() != nullptr ? source.producer()->op().name : "a parameter");
    }
    map(source, rewrite_constant(source));
  }
  return mapped_[source.id()];
}

Values Rewriter::mapped(const Values& sources) {
  Values targets;
  targets.reserve(sources.size());
  for (const Value source : sources) targets.push_back(mapped(source));
  return targets;
}

void Rewriter::map(Value source, Value target) {
  if (source.id() >= std::ssize(mapped_)) mapped_.resize(source.id() + 1);
  mapped_[source.id()] = target;
}

void Rewriter::map(const Values& sources, const Values& targets) {
  for (size_t i = 0; i < sources.size(); ++i) map(sources[i], targets.at(i));
}

void Rewriter::visit(const Node& node) {
  const Graph::OriginScope origin(target_, node.origin());
  at_origin_of(node, [&] { rewrite(node); });
}

Value Rewriter::rewrite_constant(Value source) { return target_.constant(source.constant(), source.name()); }

TensorType Rewriter::rewrite_type(const TensorType& type) { return bindings_.substitute(type); }

Attributes Rewriter::substituted(const Attributes& attributes) const {
  Attributes result = attributes;
  for (Attribute& attribute : result) {
    for (Expr& item : attribute.items) item = bindings_.substitute(item);
  }
  return result;
}

Values Rewriter::copy(const Node& node, Values inputs) {
  if (node.bodies().empty()) return target_.add(node.op(), std::move(inputs), substituted(node.attributes())).outputs();

  std::vector<const Block*> bodies;
  for (const Block* body : node.bodies()) {
    Block& copied = target_.new_block();
    const Graph::BlockScope scope(target_, copied);
    rewrite_block(*body);
    bodies.push_back(&copied);
  }
  TensorTypes outputs;
  for (const Value output : node.outputs()) outputs.push_back(rewrite_type(output.type()));
  return target_.add_control(node.op(), std::move(inputs), std::move(bodies), outputs).outputs();
}

void Rewriter::rewrite_block(const Block& block) {
  for (const Value parameter : block.parameters) map(parameter, target_.parameter(rewrite_type(parameter.type())));
  for (const Node* node : block.nodes) visit(*node);
  target_.current_block().results = mapped(block.results);
}

Uses::Uses(const Graph& graph) : readers_(graph.value_count()), is_result_(graph.value_count()) { add(graph.main()); }

void Uses::add(const Block& block) {
  for (const Node* node : block.nodes) {
    for (const Value input : node->inputs()) {
      if (input) readers_[input.id()].push_back(node);
    }
    for (const Block* body : node->bodies()) add(*body);
  }
  for (const Value result : block.results) is_result_[result.id()] = true;
}

const Node* Uses::only_reader(Value value) const {
  return !is_result(value) && readers(value).size() == 1 ? readers(value).front() : nullptr;
}

}  // namespace lockstep
