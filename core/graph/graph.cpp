#include "core/graph/graph.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

namespace lockstep {
namespace {

constexpr size_t kHighestRank = 64;

/// Checks the number of operands, and fills up with absent ones for the optional inputs at the end.
void complete_inputs(const OpDef& op, Values& inputs) {
  const bool variadic = !op.inputs.empty() && op.inputs.back().variadic;
  if (!variadic && inputs.size() > op.inputs.size()) {
    throw Error::bad_input("{} takes {}, but got {}", op.name, count_of(std::ssize(op.inputs), "input"), inputs.size());
  }
  const size_t fixed = op.inputs.size() - (variadic ? 1 : 0);
  if (inputs.size() < fixed) inputs.resize(fixed);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputDef& input = op.inputs[std::min(i, op.inputs.size() - 1)];
    if (!inputs[i] && !input.optional) throw Error::bad_input("{} needs its input '{}'", op.name, input.name);
  }
}

void check_dtype(const OpDef& op, DType dtype) {
  if (!op.cpu_dtypes.contains(dtype)) {
    throw Error::unsupported("{} takes {}, but not {}", op.name, join(op.cpu_dtypes.list(), ", "), dtype);
  }
}

void check_output(const OpDef& op, const TensorType& type) {
  if (type.shape.size() > kHighestRank) {
    throw Error::bad_input("{} would give a tensor of rank {}, above the limit of {}", op.name, type.rank(),
                           kHighestRank);
  }
  for (const Expr& size : type.shape) {
    const std::optional<Expr> example = size.example();
    if (size.type() != Expr::Type::Int || (example && example->integer() < 0)) {
      throw Error::bad_input("{} would give {}, where {} is not a size", op.name, type, example.value_or(size));
    }
  }
  if (is_constant(type.shape)) element_count(to_dims(type.shape));
}

}  // namespace

const Value::Record& Value::record() const {
  if (record_ == nullptr) throw Error::internal("an operand that was left out is being used");
  return *record_;
}

std::string to_string(Value value) { return value ? to_string(value.type()) : "none"; }

struct Graph::Storage {
  // Deques never move what they hold.
  std::deque<Value::Record> values;
  std::deque<Node> nodes;
  std::deque<Block> blocks{1};
  /// The current block last.
  std::vector<Block*> open_blocks{&blocks.front()};
  std::map<const Block*, std::set<uint64_t>> checked;
  OriginPtr origin = std::make_shared<const Origin>();
  std::set<std::string, std::less<>> symbols;

  std::string fresh_name(std::string_view hint) {
    for (size_t number = symbols.size();; ++number) {
      const auto [name, is_new] = symbols.insert(format_text("{}#{}", hint, number));
      if (is_new) return *name;
    }
  }
};

Graph::Graph() : storage_(std::make_unique<Storage>()) {}
Graph::~Graph() = default;

Block& Graph::main() { return storage_->blocks.front(); }
const Block& Graph::main() const { return storage_->blocks.front(); }
Block& Graph::current_block() { return *storage_->open_blocks.back(); }
Block& Graph::new_block() { return storage_->blocks.emplace_back(); }
int Graph::value_count() const { return static_cast<int>(storage_->values.size()); }
const OriginPtr& Graph::current_origin() const { return storage_->origin; }

Value Graph::new_value(Value::Record record) {
  record.graph = this;
  record.id = value_count();
  return Value(&storage_->values.emplace_back(std::move(record)));
}

Value Graph::parameter(TensorType type) {
  return current_block().parameters.emplace_back(new_value({.type = std::move(type)}));
}

Value Graph::constant(Tensor tensor, std::string name) {
  if (!tensor) throw Error::internal("a constant needs a tensor");
  return new_value({.type = type_of(tensor), .constant = std::move(tensor), .name = std::move(name)});
}

const Node& Graph::add(const OpDef& op, Values inputs, Attributes attributes) {
  if (op.shape_rule == nullptr) throw Error::bad_input("{} needs its subgraphs", op.name);
  if (attributes.size() != op.attributes.size()) {
    throw Error::internal("{} has {} attributes, but got {}", op.name, op.attributes.size(), attributes.size());
  }
  Node node;
  node.graph_ = this;
  node.op_ = &op;
  node.inputs_ = std::move(inputs);
  node.attributes_ = std::move(attributes);
  complete_inputs(op, node.inputs_);

  if (op.typed_by >= 0 && node.input(op.typed_by)) check_dtype(op, node.input(op.typed_by).dtype());
  const TensorTypes outputs = op.shape_rule(node);
  if (op.typed_by < 0 && !outputs.empty()) check_dtype(op, outputs.front().dtype);
  for (const TensorType& type : outputs) check_output(op, type);
  return append(std::move(node), outputs);
}

const Node& Graph::add_control(const OpDef& op, Values inputs, std::vector<const Block*> bodies,
                               const TensorTypes& outputs) {
  Node node;
  node.graph_ = this;
  node.op_ = &op;
  node.inputs_ = std::move(inputs);
  node.bodies_ = std::move(bodies);
  complete_inputs(op, node.inputs_);
  return append(std::move(node), outputs);
}

const Node& Graph::append(Node node, const TensorTypes& outputs) {
  for (const Value input : node.inputs_) {
    if (input && &input.graph() != this) throw Error::internal("{} got an operand of another graph", node.op_->name);
  }
  Node& stored = storage_->nodes.emplace_back(std::move(node));
  stored.origin_ = storage_->origin;
  for (const TensorType& type : outputs) {
    const auto index = static_cast<int>(stored.outputs_.size());
    stored.outputs_.push_back(new_value({.type = type, .producer = &stored, .output_index = index}));
  }
  current_block().nodes.push_back(&stored);
  return stored;
}

Expr Graph::fresh_size(std::string_view hint) { return Expr::size_symbol(storage_->fresh_name(hint)); }

Expr Graph::fresh_number(std::string_view hint, Expr::Type type) {
  return Expr::number_symbol(storage_->fresh_name(hint), type);
}

void Graph::continue_symbols_of(const Graph& other) {
  storage_->symbols.insert(other.storage_->symbols.begin(), other.storage_->symbols.end());
}

void Graph::reserve_symbol(std::string_view name) { storage_->symbols.emplace(name); }

bool Graph::note_checked(const Expr& condition) {
  for (const Block* block : storage_->open_blocks) {
    if (storage_->checked[block].contains(condition.hash())) return false;
  }
  return storage_->checked[&current_block()].insert(condition.hash()).second;
}

Graph::BlockScope::BlockScope(Graph& graph, Block& block) : graph_(graph) {
  graph_.storage_->open_blocks.push_back(&block);
}

Graph::BlockScope::~BlockScope() { graph_.storage_->open_blocks.pop_back(); }

Graph::OriginScope::OriginScope(Graph& graph, OriginPtr origin) : graph_(graph), previous_(graph.storage_->origin) {
  if (origin != nullptr) graph_.storage_->origin = std::move(origin);
}

Graph::OriginScope::~OriginScope() { graph_.storage_->origin = std::move(previous_); }

}  // namespace lockstep
