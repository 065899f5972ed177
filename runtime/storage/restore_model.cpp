#include "runtime/storage/model_json.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/graph/named_attributes.h"
#include "core/sizes/expr_node.h"
#include "ops/registry.h"
#include "ops/structure/control.h"

// The text comes from a file, so nothing in it is trusted.
namespace lockstep {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestBlock = 200;

class Reader {
 public:
  explicit Reader(const StoredModel& stored) : root_(Json::parse(stored.json)) {
    for (const auto& [name, tensor] : stored.tensors) tensors_.emplace(name, tensor);
  }

  Model read() {
    for (const Json& entry : root_.at("expressions")) expressions_.push_back(define_expr(entry));
    for (const Json& entry : root_.at("origins")) {
      origins_.push_back(std::make_shared<const Origin>(Origin{entry.at(0), entry.at(1), entry.at(2), entry.at(3)}));
    }
    fill_block(root_.at("main"), 0);

    Model model{.graph = graph_, .outputs = root_.at("outputs"), .parameters = root_.at("parameters")};
    const Block& main = graph_->main();
    for (const Json& entry : root_.at("inputs")) {
      ModelInput& input =
          model.inputs.emplace_back(ModelInput{entry.at("name"), main.parameters.at(model.inputs.size()).type(), {}});
      if (entry.contains("range")) input.range = {expr(entry["range"].at(0)).real(), expr(entry["range"].at(1)).real()};
    }
    for (const Json& entry : root_.at("state")) model.state.push_back({entry.at("name"), tensor(entry.at("initial"))});
    for (const Json& entry : root_.at("probes"))
      model.probes.push_back({values_.at(entry.at(0)), origins_.at(entry.at(1)), entry.at(2)});
    // Format 1 has no written inputs.
    model.written = root_.value("written", std::vector<size_t>());
    const auto is_input = [&](size_t position) { return position < model.inputs.size(); };
    if (!std::ranges::all_of(model.written, is_input) ||
        main.parameters.size() != model.inputs.size() + model.state.size() ||
        main.results.size() != model.outputs.size() + model.state.size() + model.written.size()) {
      throw damaged("its inputs and outputs do not match its graph");
    }
    return model;
  }

  static Error damaged(std::string_view reason) {
    return Error::bad_input("the model's graph is damaged: {}", printable(reason));
  }

 private:
  const Tensor& tensor(const std::string& name) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) throw damaged(format_text("the tensor '{}' is missing", name));
    return found->second;
  }

  Expr expr(const Json& entry) const {
    if (entry.is_boolean()) return entry.get<bool>();
    if (entry.is_number_integer()) return entry.get<int64_t>();
    if (entry.is_number()) return entry.get<double>();
    if (entry.contains("real")) return std::stod(entry["real"].get<std::string>());
    return expressions_.at(entry.at("expression"));
  }

  std::vector<Expr> exprs(const Json& list) const {
    std::vector<Expr> numbers;
    for (const Json& entry : list) numbers.push_back(expr(entry));
    return numbers;
  }

  Expr define_expr(const Json& entry) {
    if (!entry.contains("symbol")) {
      const std::optional<ExprOp> op = parse_expr_op(entry.at("op").get<std::string>());
      if (!op) throw damaged("an expression has the unknown operation " + entry["op"].get<std::string>());
      return compose(*op, exprs(entry.at("operands")));
    }
    const std::string name = entry["symbol"];
    const std::string kind = entry.at("kind");
    if (!symbols_.insert(name).second) throw damaged(format_text("the symbol {} is defined twice", name));
    graph_->reserve_symbol(name);
    if (kind != "size")
      return Expr::number_symbol(name, kind == "real"   ? Expr::Type::Real
                                       : kind == "bool" ? Expr::Type::Bool
                                                        : Expr::Type::Int);
    return Expr::size_symbol(name,
                             entry.contains("example") ? std::optional(entry["example"].get<int64_t>()) : std::nullopt);
  }

  TensorTypes types(const Json& list) const {
    TensorTypes types;
    for (const Json& entry : list) {
      const std::optional<DType> dtype = parse_dtype(entry.at("dtype").get<std::string>());
      if (!dtype) throw damaged("there is no dtype " + entry["dtype"].get<std::string>());
      types.push_back({*dtype, exprs(entry.at("shape"))});
      for (const Expr& size : types.back().shape) {
        if (size.type() != Expr::Type::Int || provably(lt(size, 0))) throw damaged(format_text("{} is no size", size));
      }
    }
    return types;
  }

  Value value(const Json& entry) {
    if (entry.is_null()) return {};
    if (entry.is_string()) {
      Value& constant = constants_[entry];
      if (!constant)
        constant = graph_->constant(tensor(entry), entry.get<std::string>().starts_with("constant.") ? "" : entry);
      return constant;
    }
    if (!visible_.at(entry)) throw damaged("a value is used outside its block");
    return values_[entry];
  }

  Values values(const Json& list) {
    Values values;
    for (const Json& entry : list) values.push_back(value(entry));
    return values;
  }

  void define(const Values& values) {
    values_.insert(values_.end(), values.begin(), values.end());
    visible_.resize(values_.size(), true);
  }

  const OpDef& op_named(const std::string& name) const {
    const OpDef* op = ops::find_op(name);
    if (op != nullptr && !op->internal) return *op;
    if (!root_.at("plugins").contains(name)) {
      throw Error::unsupported("the model uses the op '{}', which this version of Lockstep lacks", printable(name));
    }
    throw Error::bad_input("the model needs the plug-in '{}' for its op '{}'",
                           printable(root_["plugins"][name].get<std::string>()), printable(name))
        .add_line("Load it with --plugin LIB.");
  }

  Values add_control(const OpDef& op, const Values& inputs, const Json& entry, int depth) {
    std::vector<const Block*> bodies;
    for (const Json& body : entry.at("bodies")) {
      const size_t first = values_.size();
      const Graph::BlockScope scope(*graph_, graph_->new_block());
      fill_block(body, depth + 1);
      bodies.push_back(&graph_->current_block());
      for (size_t i = first; i < visible_.size(); ++i) visible_[i] = false;
    }
    const TensorTypes stated = types(entry.at("types"));
    ops::check_control(op, inputs, bodies, stated);
    return graph_->add_control(op, inputs, bodies, stated).outputs();
  }

  void add_node(const Json& entry, int depth) {
    const OpDef& op = op_named(entry.at("op"));
    const Graph::OriginScope origin(*graph_, origins_.at(entry.at("origin")));
    const Values inputs = values(entry.at("inputs"));
    if (op.shape_rule == nullptr) {
      define(add_control(op, inputs, entry, depth));
      return;
    }
    NamedAttributes named;
    if (entry.contains("attributes")) {
      for (const auto& [name, given] : entry["attributes"].items()) {
        named.emplace_back(name, given.is_string() ? Attribute{.text = given} : Attribute{.items = exprs(given)});
      }
    }
    define(graph_->add(op, inputs, resolve_attributes(op, named)).outputs());
  }

  void fill_block(const Json& entry, int depth) {
    if (depth > kDeepestBlock) throw damaged(format_text("its blocks are nested deeper than {}", kDeepestBlock));
    for (const TensorType& type : types(entry.at("parameters"))) define({graph_->parameter(type)});
    for (const Json& node : entry.at("nodes")) add_node(node, depth);
    for (const Value result : values(entry.at("results"))) {
      if (!result) throw damaged("a result is missing");
      graph_->current_block().results.push_back(result);
    }
  }

  const Json root_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::map<std::string, Tensor> tensors_;
  std::map<std::string, Value> constants_;
  std::set<std::string> symbols_;
  std::vector<Expr> expressions_;
  std::vector<OriginPtr> origins_;
  Values values_;
  std::vector<bool> visible_;
};

}  // namespace

Model restore_model(const StoredModel& stored) {
  try {
    return Reader(stored).read();
  } catch (const Json::exception& error) {
    throw Reader::damaged(error.what());
  } catch (const std::logic_error&) {
    throw Reader::damaged("it refers to something that it does not define");
  }
}

}  // namespace lockstep
