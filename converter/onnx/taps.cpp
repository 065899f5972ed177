#include "converter/onnx/taps.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <unordered_map>

#include "converter/onnx/lowering.h"
#include "converter/onnx/runtime_copy.h"

namespace lockstep::onnx {
namespace {

namespace proto = ::onnx;
using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;
using Names = std::vector<std::string>;
using Sources = std::set<int64_t>;

proto::AttributeProto& add_attribute(proto::NodeProto& node, const char* name,
                                     proto::AttributeProto::AttributeType type) {
  proto::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

template <typename Owner>
void import_taps(Owner& owner) {
  auto& import = *owner.add_opset_import();
  import.set_domain(kTapDomain);
  import.set_version(1);
}

bool handles_containers(const NodeRecord& node) {
  return node.op.starts_with("Sequence") || node.op.starts_with("Optional") || node.op == "SplitToSequence";
}

constexpr const char* kAccuracy = "accuracy_level";

/// MatMulNBits may allow ONNX Runtime to round its input to 8 bits, which would make it useless as a reference.
bool may_round_input(const NodeRecord& node) {
  return node.qualified_op() == "com.microsoft::MatMulNBits" && node.attribute(kAccuracy) != nullptr;
}

/// ONNX Runtime divides by the number of lines, and so crashes where there are none.
bool crashes_when_empty(const NodeRecord& node) {
  return node.qualified_op() == "onnx::TopK" && node.inputs.size() == 2;
}

/// ONNX Runtime reads the first element of each plane, and so crashes where the planes have none.
bool is_skipped_when_empty(const NodeRecord& node) {
  return node.qualified_op() == "onnx::InstanceNormalization" && !node.inputs.empty() && node.outputs.size() == 1;
}

bool holds_halves(const GraphRecord& graph) {
  constexpr int64_t kHalf = proto::TensorProto::FLOAT16;
  const auto casts_to_half = [](const NodeRecord& node) {
    const AttributeRecord* target = node.op == "Cast" ? node.attribute("to") : nullptr;
    return target != nullptr && target->proto->i() == kHalf;
  };
  return std::ranges::count(graph.inputs, kHalf, &ValueRecord::element_type) > 0 ||
         std::ranges::count(graph.initializers, kHalf, &TensorRecord::element_type) > 0 ||
         std::ranges::any_of(graph.nodes, casts_to_half);
}

/// Positions among the inputs of an operator that multiplies bytes.
struct ByteProduct {
  std::string_view op;
  /// The other operand, or its zero point where that is required: it is stored, so its type is known.
  int input = 0;
  int weight = 0;
  int weight_zero_point = 0;
};

constexpr auto kByteProducts = std::to_array<ByteProduct>({{"onnx::MatMulInteger", 0, 1, 3},
                                                           {"onnx::QLinearMatMul", 2, 3, 5},
                                                           {"onnx::QLinearConv", 2, 3, 5},
                                                           {"com.microsoft::QGemm", 2, 3, 5},
                                                           {"com.microsoft::QAttention", 0, 1, 7},
                                                           {"com.microsoft::MatMulIntegerToFloat", 0, 1, 5},
                                                           {"com.microsoft::DynamicQuantizeMatMul", 0, 1, 3},
                                                           {"com.microsoft::DynamicQuantizeLSTM", 0, 1, 9},
                                                           {"com.microsoft::DynamicQuantizeLSTM", 0, 2, 11}});

constexpr auto kMovingCodes =
    std::to_array<std::string_view>({"Flatten", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});

/// Among the inputs of an operator that gives codes. Their zero point comes next.
std::optional<size_t> output_scale_position(const NodeRecord& node) {
  if (node.op == "QuantizeLinear") return 1;
  if (node.op == "QLinearConcat") return 0;
  if (node.op == "QLinearConv") return 6;
  if (node.op == "QGemm") return 7;
  if (node.op.starts_with("QLinear") && node.inputs.size() >= 5) return node.inputs.size() - 2;
  return std::nullopt;
}

/// The nodes of one graph as they are written anew.
class NodeWriter {
 public:
  NodeWriter(Nodes& nodes, int64_t& name_count) : nodes_(nodes), name_count_(name_count) {}

  std::string fresh_name() { return format_text("{}:{}", kTapDomain, name_count_++); }
  proto::NodeProto& copy(const proto::NodeProto& node) { return *nodes_.Add() = node; }

  proto::NodeProto& add(const char* op, const Names& inputs, const std::string& output) {
    proto::NodeProto& node = *nodes_.Add();
    node.set_op_type(op);
    for (const std::string& input : inputs) node.add_input(input);
    node.add_output(output);
    return node;
  }

  std::string compute(const char* op, const Names& inputs) { return add(op, inputs, fresh_name()).output(0); }

  std::string number(float value) {
    proto::NodeProto& node = add("Constant", {}, fresh_name());
    proto::TensorProto& tensor = *add_attribute(node, "value", proto::AttributeProto::TENSOR).mutable_t();
    tensor.set_data_type(proto::TensorProto::FLOAT);
    tensor.add_float_data(value);
    return node.output(0);
  }

  std::string cast(const std::string& value, int64_t element_type) {
    proto::NodeProto& node = add("Cast", {value}, fresh_name());
    add_attribute(node, "to", proto::AttributeProto::INT).set_i(element_type);
    return node.output(0);
  }

  /// An i8 tensor moved into the range of u8. No name stands for zero.
  std::string unsigned_bytes(const std::string& value) {
    constexpr float kShift = 128;
    const std::string shift = number(kShift);
    return cast(value.empty() ? shift : compute("Add", {cast(value, proto::TensorProto::FLOAT), shift}),
                proto::TensorProto::UINT8);
  }

  /// `count`, by way of a node that fails where that many are to be taken from an empty `value`.
  std::string count_unless_empty(const std::string& count, const std::string& value) {
    const std::string size = cast(compute("Size", {value}), proto::TensorProto::FLOAT);
    const std::string is_short = compute("Less", {size, cast(count, proto::TensorProto::FLOAT)});
    proto::NodeProto& check = add("Gather", {count, cast(is_short, proto::TensorProto::INT64)}, fresh_name());
    check.set_name("TopK of an empty tensor, " + check.output(0));
    return check.output(0);
  }

  /// `node` in a branch, whose other side passes an empty first input on as the result.
  proto::NodeProto& copy_unless_empty(const proto::NodeProto& node) {
    proto::NodeProto passing;
    passing.set_op_type("Identity");
    passing.add_input(node.input(0));
    passing.add_output();
    proto::NodeProto& choice =
        add("If", {cast(compute("Size", {node.input(0)}), proto::TensorProto::BOOL)}, node.output(0));
    for (auto [name, body] : {std::pair("then_branch", node), std::pair("else_branch", passing)}) {
      proto::GraphProto& branch = *add_attribute(choice, name, proto::AttributeProto::GRAPH).mutable_g();
      body.set_output(0, fresh_name());
      branch.set_name(body.output(0));
      branch.add_output()->set_name(body.output(0));
      *branch.add_node() = std::move(body);
    }
    return choice;
  }

  /// Adds a tap behind an output of `producer`, which takes over that name.
  proto::NodeProto& tap(proto::NodeProto& producer, int output, int64_t index) {
    if (turn_.empty()) turn_ = number(0);
    const std::string name = producer.output(output);
    producer.set_output(output, fresh_name());
    proto::NodeProto& node = add(kTapOperator, {producer.output(output), turn_}, name);
    node.set_domain(kTapDomain);
    node.add_output(turn_ = fresh_name());
    add_attribute(node, kTapIndex, proto::AttributeProto::INT).set_i(index);
    return node;
  }

 private:
  Nodes& nodes_;
  int64_t& name_count_;
  std::string turn_;
};

/// The node that now gives one of a file node's outputs.
struct Producer {
  proto::NodeProto* node = nullptr;
  int output = 0;
};

class Tapper {
 public:
  Tapper(const ModelRecord& model, const TapRequest& request)
      : model_(model),
        request_(request),
        rounds_halves_(request.exact && holds_halves(model.graph)),
        standard_(model),
        builder_(program_) {
    for (LoweredNode& lowered : lower_model(model, standard_, builder_)) {
      has_containers_ |= handles_containers(*lowered.node);
      lowered_.emplace(lowered.node, std::move(lowered));
    }
    has_containers_ |= std::ranges::any_of(model.graph.inputs, [](const ValueRecord& input) {
      return input.optional || input.kind != ValueRecord::Kind::Tensor;
    });
  }

  TappedModel run() {
    const auto changes = [&](const auto& entry) {
      return draw_of(entry.second) || crashes_when_empty(*entry.first) || is_skipped_when_empty(*entry.first) ||
             (request_.exact && (may_round_input(*entry.first) || !mixed_products(*entry.first).empty()));
    };
    const std::optional<int64_t> opset = request_.exact ? earlier_opset(model_) : std::nullopt;
    if (!opset && !request_.intermediates && !rounds_halves_ && std::ranges::none_of(lowered_, changes)) return {};
    // The records point into the old nodes, so those stay alive until all are written anew.
    proto::ModelProto& model = *model_.proto;
    std::vector<Nodes> written(1 + model_.functions.size());
    write_graph(model_.graph, written.back());
    for (size_t i = 0; i < model_.functions.size(); ++i) write_graph(model_.functions[i].body, written[i]);
    model.mutable_graph()->mutable_node()->Swap(&written.back());
    import_taps(model);
    for (int i = 0; i < model.functions_size(); ++i) {
      model.mutable_functions(i)->mutable_node()->Swap(&written[i]);
      import_taps(*model.mutable_functions(i));
    }
    if (opset) set_opset(model, *opset);
    resolve_external_data(model, model_.path);
    return {model.SerializeAsString(), std::move(taps_)};
  }

 private:
  /// An input's one element, where it is a constant.
  std::optional<double> constant_input(const LoweredNode& lowered, size_t position, double when_left_out) const {
    const auto variable = position < lowered.inputs.size() ? lowered.inputs[position] : std::nullopt;
    if (!variable) return when_left_out;
    const std::optional<SourceValue>& constant = program_.variables[*variable].constant;
    if (!constant || constant->is_none() || constant->stored().tensor.count() != 1) return std::nullopt;
    return constant->stored().tensor.reals().front();
  }

  /// What the node draws, as its mapping has it; nothing where it draws nothing.
  std::optional<Tap> draw_of(const LoweredNode& lowered) const {
    const NodeRecord& node = *lowered.node;
    if (!node.domain.empty()) return std::nullopt;
    const auto draw = [&](const char* distribution, std::initializer_list<std::pair<const char*, double>> defaults) {
      Tap tap{.origin = lowered.place, .distribution = distribution};
      if (const auto* definition = builder_.definition(lowered.outputs.front())) tap.origin = *definition->origin;
      if (std::ranges::any_of(node.attributes, [](const AttributeRecord& given) { return !given.reference.empty(); }))
        return tap;
      for (const auto& [name, otherwise] : defaults) {
        tap.parameters.push_back(node.attribute(name) ? node.attribute(name)->value.number().real() : otherwise);
      }
      return tap;
    };
    if (node.op == "RandomNormal" || node.op == "RandomNormalLike") return draw("normal", {{"mean", 0}, {"scale", 1}});
    if (node.op == "RandomUniform" || node.op == "RandomUniformLike") return draw("uniform", {{"low", 0}, {"high", 1}});
    if (node.op == "Bernoulli") return draw("bernoulli", {});
    if (node.op == "Multinomial") return draw("categorical", {});
    if (node.op != "Dropout") return std::nullopt;

    const auto ratio = constant_input(lowered, 1, 0.5);
    const auto training = constant_input(lowered, 2, 0);
    if (ratio == 0.0 || training == 0.0) return std::nullopt;
    Tap tap = draw("bernoulli", {});
    if (ratio && training) tap.parameters = {1 - *ratio};
    return tap;
  }

  /// The node's products of u8 and i8, whose sums saturate in ONNX Runtime on processors without VNNI.
  std::vector<ByteProduct> mixed_products(const NodeRecord& node) {
    const auto is_signed = [&](int position) {
      return position < std::ssize(node.inputs) &&
             standard_.element_type(node.inputs[position]) == proto::TensorProto::INT8;
    };
    std::vector<ByteProduct> products;
    std::ranges::copy_if(kByteProducts, std::back_inserter(products), [&](const ByteProduct& product) {
      return product.op == node.qualified_op() && is_signed(product.weight) && !is_signed(product.input);
    });
    return products;
  }

  /// The same node in a form for which ONNX Runtime takes no shortcut.
  proto::NodeProto with_exact_arithmetic(const NodeRecord& node, NodeWriter& writer) {
    proto::NodeProto exact = *node.proto;
    if (may_round_input(node)) {
      std::ranges::find(*exact.mutable_attribute(), kAccuracy, &proto::AttributeProto::name)->set_i(1);
    }
    for (const ByteProduct& product : mixed_products(node)) {
      while (exact.input_size() <= product.weight_zero_point) exact.add_input("");
      for (const int position : {product.weight, product.weight_zero_point}) {
        exact.set_input(position, writer.unsigned_bytes(exact.input(position)));
      }
    }
    return exact;
  }

  int64_t add_tap(Tap tap) {
    taps_.push_back(std::move(tap));
    return std::ssize(taps_) - 1;
  }

  void write_graph(const GraphRecord& graph, Nodes& nodes) {
    NodeWriter writer(nodes, name_count_);
    for (const NodeRecord& node : graph.nodes) {
      proto::NodeProto changed = request_.exact ? with_exact_arithmetic(node, writer) : *node.proto;
      if (crashes_when_empty(node)) changed.set_input(1, writer.count_unless_empty(changed.input(1), changed.input(0)));
      proto::NodeProto& copy = is_skipped_when_empty(node) ? writer.copy_unless_empty(changed) : writer.copy(changed);
      const auto lowered = lowered_.find(&node);
      if (lowered == lowered_.end()) continue;
      const Sources sources = write_subgraphs(node, copy);
      std::vector<Producer> producers;
      for (int i = 0; i < copy.output_size(); ++i) producers.push_back({&copy, i});
      if (auto draw = draw_of(lowered->second)) tap_draw(node, add_tap(std::move(*draw)), writer, producers);
      if (lowered->second.in_function) continue;
      if (request_.intermediates) {
        tap_outputs(lowered->second, sources, writer, producers);
      } else if (rounds_halves_ && !may_give_containers(node)) {
        round_outputs(node, writer, producers);
      }
    }
  }

  /// Gives the taps that the node's outputs are computed from.
  Sources write_subgraphs(const NodeRecord& node, proto::NodeProto& copy) {
    Sources sources;
    const auto add_sources = [&](const std::string& name) {
      sources.insert(sources_[name].begin(), sources_[name].end());
    };
    for (const std::string& input : node.inputs) add_sources(input);
    for (int i = 0; i < std::ssize(node.attributes); ++i) {
      const auto& graph = node.attributes[i].graph;
      if (!graph) continue;
      for (const ValueRecord& input : graph->inputs) sources_[input.name] = sources;
      Nodes& nodes = *copy.mutable_attribute(i)->mutable_g()->mutable_node();
      nodes.Clear();
      write_graph(*graph, nodes);
      for (const ValueRecord& output : graph->outputs) add_sources(output.name);
    }
    return sources;
  }

  void tap_draw(const NodeRecord& node, int64_t index, NodeWriter& writer, std::vector<Producer>& producers) {
    proto::NodeProto& copy = *producers.front().node;
    // Most random operators hold their seed in a float.
    constexpr uint64_t kExactInFloat = 1 << 24;
    constexpr uint64_t kSpacing = 7919;
    const auto seed = static_cast<int32_t>((request_.seed * kSpacing + index + 1) % kExactInFloat);
    if (node.op != "Dropout") {
      if (!node.attribute("seed"))
        add_attribute(copy, "seed", proto::AttributeProto::FLOAT).set_f(static_cast<float>(seed));
      producers.front() = {&writer.tap(copy, 0, index)};
      return;
    }
    if (!node.attribute("seed")) add_attribute(copy, "seed", proto::AttributeProto::INT).set_i(seed);

    // The output has to follow a mask that was replaced, so it is computed again from the tapped one.
    if (copy.output_size() < 2) copy.add_output("");
    if (copy.output(1).empty()) copy.set_output(1, writer.fresh_name());
    const std::string output = copy.output(0);
    copy.set_output(0, writer.fresh_name());
    proto::NodeProto& mask = writer.tap(copy, 1, index);
    const auto as_float = [&](const std::string& name) { return writer.cast(name, proto::TensorProto::FLOAT); };
    const std::string ratio = node.inputs[1].empty() ? writer.number(0.5) : as_float(node.inputs[1]);
    const std::string keep =
        writer.compute("Sub", {writer.number(1), writer.compute("Mul", {ratio, as_float(node.inputs[2])})});
    const int64_t inferred = standard_.element_type(node.inputs[0]);
    const int64_t type = inferred != 0 ? inferred : int64_t{proto::TensorProto::FLOAT};
    const std::string factor = writer.compute("Div", {writer.cast(mask.output(0), type), writer.cast(keep, type)});
    producers.front() = {&writer.add("Mul", {node.inputs[0], factor}, output)};
    if (producers.size() > 1) producers[1] = {&mask};
  }

  /// A tap takes tensors alone.
  bool may_give_containers(const NodeRecord& node) const {
    const bool passes_anything = !node.domain.empty() || node.op == "Identity" || node.op == "If" || node.op == "Loop";
    return handles_containers(node) || (has_containers_ && passes_anything);
  }

  /// ONNX Runtime runs chains of float16 nodes in float32, and no true float16 run would come near its small error.
  /// A tap makes it store each value.
  void round_outputs(const NodeRecord& node, NodeWriter& writer, const std::vector<Producer>& producers) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      const int64_t type = standard_.element_type(node.outputs[i]);
      if (type == proto::TensorProto::FLOAT16 || type == proto::TensorProto::UNDEFINED) {
        writer.tap(*producers[i].node, producers[i].output, kUnwatched);
      }
    }
  }

  /// An operator that gives codes has their scale among its inputs, and one that only moves codes keeps theirs.
  void note_scale(const LoweredNode& lowered, Tap& tap) const {
    const NodeRecord& node = *lowered.node;
    if (const std::optional<size_t> position = output_scale_position(node)) {
      const auto zero_point = constant_input(lowered, *position + 1, 0);
      tap.scale = zero_point ? constant_input(lowered, *position, 0).value_or(0) : 0;
      tap.zero_point = zero_point.value_or(0);
    } else if (tap.sources.size() == 1 && std::ranges::count(kMovingCodes, node.op) > 0) {
      tap.scale = taps_[tap.sources.front()].scale;
      tap.zero_point = taps_[tap.sources.front()].zero_point;
    }
  }

  void tap_outputs(const LoweredNode& lowered, const Sources& sources, NodeWriter& writer,
                   const std::vector<Producer>& producers) {
    const NodeRecord& node = *lowered.node;
    for (size_t i = 0; i < lowered.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      const auto* definition = builder_.definition(lowered.outputs[i]);
      if (definition == nullptr || may_give_containers(node)) {
        sources_[node.outputs[i]] = sources;
        continue;
      }
      const int64_t index = add_tap({*definition->origin, definition->result, {sources.begin(), sources.end()}});
      taps_.back().name = node.outputs[i];
      note_scale(lowered, taps_.back());
      writer.tap(*producers[i].node, producers[i].output, index);
      sources_[node.outputs[i]] = {index};
    }
  }

  const ModelRecord& model_;
  TapRequest request_;
  bool rounds_halves_ = false;
  Standard standard_;
  Program program_;
  ProgramBuilder builder_;
  std::unordered_map<const NodeRecord*, LoweredNode> lowered_;
  bool has_containers_ = false;
  std::unordered_map<std::string, Sources> sources_;
  std::vector<Tap> taps_;
  int64_t name_count_ = 0;
};

}  // namespace

TappedModel tap_model(const std::string& path, const TapRequest& request) {
  const ModelRecord model = read_model_record(path);
  return Tapper(model, request).run();
}

}  // namespace lockstep::onnx
