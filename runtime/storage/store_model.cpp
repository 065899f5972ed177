#include "runtime/storage/model_json.h"

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/graph/named_attributes.h"
#include "core/sizes/expr_node.h"
#include "runtime/planning/liveness.h"

// docs/files.md describes the text. Types are not stored where a shape rule gives them.
namespace lockstep {
namespace {

using Json = nlohmann::json;

/// Unnamed constants up to this size are stored once where their bytes are equal.
constexpr int64_t kSmallBytes = 256;

class Writer {
 public:
  StoredModel write(const Model& model) {
    reserve_names(model);
    Json root;
    root["main"] = block(model.graph->main());
    root["outputs"] = model.outputs;
    root["parameters"] = model.parameters;
    root["written"] = model.written;
    root["inputs"] = root["state"] = root["probes"] = Json::array();
    for (const ModelInput& input : model.inputs) {
      Json& entry = root["inputs"].emplace_back(Json{{"name", input.name}});
      if (input.range) entry["range"] = Json::array({expr(input.range->low), expr(input.range->high)});
    }
    for (const StateVariable& variable : model.state) {
      root["state"].push_back(Json{{"name", variable.name}, {"initial", tensor(variable.initial, variable.name)}});
    }
    for (const Probe& probe : model.probes) {
      if (!numbers_.contains(probe.value.id())) continue;
      root["probes"].push_back(Json::array({value(probe.value), origin(probe.origin), probe.result}));
    }
    root["expressions"] = std::move(expressions_);
    root["origins"] = std::move(origins_);
    root["plugins"] = plugins_;
    return {root.dump(-1, ' ', false, Json::error_handler_t::replace), std::move(tensors_)};
  }

 private:
  /// Keeps made-up names clear of the source's.
  void reserve_names(const Model& model) {
    for (const StateVariable& variable : model.state) source_names_.insert(variable.name);
    for (const Node* node : model.graph->main().nodes) {
      for (const Value input : values_read_by(*node)) source_names_.insert(input.name());
    }
  }

  std::string tensor(const Tensor& tensor, const std::string& name) {
    std::string key = to_string(tensor);
    if (name.empty() && tensor.byte_size() <= kSmallBytes) {
      if (tensor.count() > 0) key.append("=").append(tensor.data<char>(), tensor.byte_size());
    } else {
      key += tensor.count() > 0 ? format_text("@{}", reinterpret_cast<uintptr_t>(tensor.data())) : "@" + name;
    }
    std::string& stored = names_by_content_[key];
    if (!stored.empty()) return stored;
    const auto is_taken = [&] {
      return used_names_.contains(stored) || (stored != name && source_names_.contains(stored));
    };
    stored = name;
    for (size_t n = tensors_.size(); stored.empty() || stored == "__metadata__" || is_taken(); ++n) {
      stored = format_text("constant.{}", n);
    }
    used_names_.insert(stored);
    tensors_.push_back({stored, tensor});
    return stored;
  }

  Json expr(const Expr& number) {
    if (number.is_constant()) {
      if (number.type() == Expr::Type::Bool) return number.truth();
      if (number.type() == Expr::Type::Int) return number.integer();
      return std::isfinite(number.real()) ? Json(number.real()) : Json{{"real", to_string(number.real())}};
    }
    if (!expression_numbers_.contains(number.hash())) {
      Json entry = describe(number);
      expression_numbers_[number.hash()] = expressions_.size();
      expressions_.push_back(std::move(entry));
    }
    return Json{{"expression", expression_numbers_[number.hash()]}};
  }

  Json describe(const Expr& number) {
    const ExprNode& node = *number.node();
    if (node.op != ExprOp::Symbol) return Json{{"op", name_of(node.op)}, {"operands", exprs(node.operands)}};
    const char* kind = node.type == Expr::Type::Real   ? "real"
                       : node.type == Expr::Type::Bool ? "bool"
                       : node.interval.low == 0        ? "size"
                                                       : "int";
    Json symbol = {{"symbol", node.name}, {"kind", kind}};
    if (node.example) symbol["example"] = node.example->integer();
    return symbol;
  }

  Json exprs(const std::vector<Expr>& numbers) {
    Json list = Json::array();
    for (const Expr& number : numbers) list.push_back(expr(number));
    return list;
  }

  size_t origin(const OriginPtr& origin) {
    Json entry = Json::array({origin->op, origin->module, origin->source, origin->instruction});
    const auto [known, is_new] = origin_numbers_.try_emplace(entry, origins_.size());
    if (is_new) origins_.push_back(std::move(entry));
    return known->second;
  }

  Json value(Value value) {
    if (!value) return nullptr;
    return value.constant() ? Json(tensor(value.constant(), value.name())) : Json(numbers_.at(value.id()));
  }

  Json values(const Values& values) {
    Json list = Json::array();
    for (const Value each : values) list.push_back(value(each));
    return list;
  }

  void define(const Values& values) {
    for (const Value value : values) numbers_.emplace(value.id(), numbers_.size());
  }

  Json types(const Values& values) {
    Json list = Json::array();
    for (const Value value : values)
      list.push_back(Json{{"dtype", to_string(value.dtype())}, {"shape", exprs(value.shape())}});
    return list;
  }

  Json node(const Node& node) {
    const OpDef& op = node.op();
    if (op.internal) throw Error::internal("the planner's op {} cannot be stored", op.name);
    if (!op.plugin.empty()) plugins_[op.name] = op.plugin;
    Json entry = {{"op", op.name}, {"inputs", values(node.inputs())}, {"origin", origin(node.origin())}};
    for (const auto& [name, attribute] : name_attributes(op, node.attributes())) {
      entry["attributes"][name] = attribute.text.empty() ? exprs(attribute.items) : Json(attribute.text);
    }
    for (const Block* body : node.bodies()) entry["bodies"].push_back(block(*body));
    if (!node.bodies().empty()) entry["types"] = types(node.outputs());
    define(node.outputs());
    return entry;
  }

  Json block(const Block& block) {
    define(block.parameters);
    Json entry = {{"parameters", types(block.parameters)}, {"nodes", Json::array()}};
    for (const Node* each : block.nodes) entry["nodes"].push_back(node(*each));
    entry["results"] = values(block.results);
    return entry;
  }

  NamedTensors tensors_;
  std::set<std::string> source_names_;
  std::set<std::string> used_names_;
  std::map<std::string, std::string> names_by_content_;
  std::map<int, size_t> numbers_;
  Json expressions_ = Json::array();
  std::map<uint64_t, size_t> expression_numbers_;
  Json origins_ = Json::array();
  std::map<Json, size_t> origin_numbers_;
  std::map<std::string, std::string> plugins_;
};

}  // namespace

StoredModel store_model(const Model& model) { return Writer().write(model); }

}  // namespace lockstep
