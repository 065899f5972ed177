// Everything that needs libonnx to read a model: parsing it, and the standard's schemas and functions.

#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "converter/onnx/child_process.h"
#include "converter/onnx/records.h"
#include "converter/onnx/standard.h"
#include "mappings/onnx/element_types.h"

namespace lockstep::onnx {
namespace {

namespace proto = ::onnx;
using Owner = std::shared_ptr<const void>;

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <typename Entries>
std::map<std::string, std::string> entries_of(const Entries& entries) {
  std::map<std::string, std::string> found;
  for (const auto& entry : entries) found[entry.key()] = entry.value();
  return found;
}

template <typename Imports>
Opsets opsets_of(const Imports& imports) {
  Opsets opsets;
  for (const auto& import : imports) opsets[plain_domain(import.domain())] = import.version();
  return opsets;
}

template <typename Items>
SourceValue list_of(const Items& items) {
  return SourceValue::list(SourceValues(items.begin(), items.end()));
}

/// A typed field holds narrow elements in the low bytes of wider numbers.
template <typename Number>
SharedBytes low_bytes(const google::protobuf::RepeatedField<Number>& field, size_t width) {
  width = std::min(width, sizeof(Number));
  auto bytes = std::make_shared<std::string>(field.size() * width, '\0');
  for (int i = 0; i < field.size(); ++i) std::memcpy(bytes->data() + i * width, field.data() + i, width);
  return {*bytes, bytes};
}

SharedBytes bytes_of(const proto::TensorProto& tensor, const Owner& owner) {
  if (tensor.has_raw_data()) return {tensor.raw_data(), owner};
  const size_t width = size_of(find_dtype(tensor.data_type()).value_or(DType::U8));
  if (tensor.float_data_size() > 0) return low_bytes(tensor.float_data(), sizeof(float));
  if (tensor.double_data_size() > 0) return low_bytes(tensor.double_data(), sizeof(double));
  if (tensor.int64_data_size() > 0) return low_bytes(tensor.int64_data(), width);
  if (tensor.uint64_data_size() > 0) return low_bytes(tensor.uint64_data(), width);
  return low_bytes(tensor.int32_data(), width);
}

TensorRecord record_of(const proto::TensorProto& tensor, const Owner& owner) {
  TensorRecord record{tensor.name(), tensor.data_type(), Dims(tensor.dims().begin(), tensor.dims().end()),
                      bytes_of(tensor, owner)};
  if (tensor.data_location() == proto::TensorProto::EXTERNAL) record.external = entries_of(tensor.external_data());
  return record;
}

TensorRecord record_of(const proto::SparseTensorProto& tensor, const Owner& owner) {
  return {.name = tensor.values().name(),
          .element_type = tensor.values().data_type(),
          .dims = Dims(tensor.dims().begin(), tensor.dims().end()),
          .sparse_values = std::make_shared<TensorRecord>(record_of(tensor.values(), owner)),
          .sparse_indices = std::make_shared<TensorRecord>(record_of(tensor.indices(), owner))};
}

ValueRecord record_of(const proto::ValueInfoProto& value) {
  using Kind = ValueRecord::Kind;
  ValueRecord record{.name = value.name(), .optional = value.type().has_optional_type()};
  const proto::TypeProto& held = record.optional ? value.type().optional_type().elem_type() : value.type();
  const proto::TypeProto& leaf = held.has_sequence_type() ? held.sequence_type().elem_type() : held;
  if (!leaf.has_tensor_type()) {
    record.kind = held.value_case() == proto::TypeProto::VALUE_NOT_SET ? Kind::Unknown : Kind::Other;
    return record;
  }
  record.kind = held.has_sequence_type() ? Kind::Sequence : Kind::Tensor;
  record.element_type = leaf.tensor_type().elem_type();
  if (!leaf.tensor_type().has_shape()) return record;
  record.shape.emplace();
  for (const auto& size : leaf.tensor_type().shape().dim()) {
    // Some exporters write -1 for a dynamic size.
    const bool is_fixed = size.has_dim_value() && size.dim_value() >= 0;
    record.shape->push_back(is_fixed ? DeclaredSize{size.dim_value()} : DeclaredSize{.name = size.dim_param()});
  }
  return record;
}

GraphRecord record_of(const proto::GraphProto& graph, const Owner& owner);

/// The first version of the format did not state an attribute's type.
proto::AttributeProto::AttributeType type_of(const proto::AttributeProto& attribute) {
  using Attribute = proto::AttributeProto;
  if (attribute.type() != Attribute::UNDEFINED) return attribute.type();
  if (attribute.has_f()) return Attribute::FLOAT;
  if (attribute.has_i()) return Attribute::INT;
  if (attribute.has_s()) return Attribute::STRING;
  if (attribute.has_t()) return Attribute::TENSOR;
  if (attribute.has_g()) return Attribute::GRAPH;
  if (attribute.floats_size() > 0) return Attribute::FLOATS;
  return attribute.strings_size() > 0 ? Attribute::STRINGS : Attribute::INTS;
}

AttributeRecord record_of(const proto::AttributeProto& attribute, const Owner& owner) {
  using Attribute = proto::AttributeProto;
  AttributeRecord record{.name = attribute.name(),
                         .type = Attribute::AttributeType_Name(type_of(attribute)),
                         .reference = attribute.ref_attr_name(),
                         .proto = &attribute};
  if (!record.reference.empty()) return record;
  switch (type_of(attribute)) {
    case Attribute::FLOAT: record.value = attribute.f(); break;
    case Attribute::INT: record.value = attribute.i(); break;
    case Attribute::STRING: record.value = attribute.s(); break;
    case Attribute::FLOATS: record.value = list_of(attribute.floats()); break;
    case Attribute::INTS: record.value = list_of(attribute.ints()); break;
    case Attribute::STRINGS: record.value = list_of(attribute.strings()); break;
    case Attribute::TENSOR: record.tensor = std::make_shared<TensorRecord>(record_of(attribute.t(), owner)); break;
    case Attribute::SPARSE_TENSOR:
      record.tensor = std::make_shared<TensorRecord>(record_of(attribute.sparse_tensor(), owner));
      break;
    case Attribute::GRAPH: record.graph = std::make_shared<GraphRecord>(record_of(attribute.g(), owner)); break;
    default: break;
  }
  return record;
}

NodeRecord record_of(const proto::NodeProto& node, const Owner& owner) {
  NodeRecord record{.name = node.name(),
                    .domain = plain_domain(node.domain()),
                    .op = node.op_type(),
                    .overload = node.overload(),
                    .inputs = {node.input().begin(), node.input().end()},
                    .outputs = {node.output().begin(), node.output().end()},
                    .doc = node.doc_string(),
                    .metadata = entries_of(node.metadata_props()),
                    .proto = &node};
  for (const auto& attribute : node.attribute()) record.attributes.push_back(record_of(attribute, owner));
  return record;
}

// Protobuf's parser bounds the depth of this recursion.
GraphRecord record_of(const proto::GraphProto& graph, const Owner& owner) {
  GraphRecord record;
  for (const auto& input : graph.input()) record.inputs.push_back(record_of(input));
  for (const auto& output : graph.output()) record.outputs.push_back(record_of(output));
  for (const auto& tensor : graph.initializer()) record.initializers.push_back(record_of(tensor, owner));
  for (const auto& tensor : graph.sparse_initializer()) record.initializers.push_back(record_of(tensor, owner));
  for (const auto& node : graph.node()) record.nodes.push_back(record_of(node, owner));
  order_nodes(record);
  return record;
}

FunctionRecord record_of(const proto::FunctionProto& function, const Owner& owner) {
  FunctionRecord record{.domain = plain_domain(function.domain()),
                        .name = function.name(),
                        .overload = function.overload(),
                        .opsets = opsets_of(function.opset_import()),
                        .owner = owner};
  for (const auto& name : function.input()) record.body.inputs.push_back({name});
  for (const auto& name : function.output()) record.body.outputs.push_back({name});
  for (const auto& node : function.node()) record.body.nodes.push_back(record_of(node, owner));
  for (const auto& attribute : function.attribute_proto()) record.defaults.push_back(record_of(attribute, owner));
  order_nodes(record.body);
  return record;
}

template <typename Message>
std::shared_ptr<Message> parse(const std::string& path, std::string_view what) {
  const MappedFile file(path);
  if (file.view().size() > static_cast<size_t>(std::numeric_limits<int>::max())) {
    throw Error::bad_input("{} has {} bytes, but {} holds at most 2 GB", path, file.view().size(), what)
        .add_line("Larger weights belong in external data.");
  }
  auto message = std::make_shared<Message>();
  if (!message->ParseFromArray(file.view().data(), static_cast<int>(file.view().size()))) {
    throw Error::bad_input("{} starts like {}, but it is truncated or damaged", path, what);
  }
  return message;
}

Schema schema_of(const proto::OpSchema& source) {
  Schema schema{.min_inputs = source.min_input(),
                .max_inputs = source.max_input(),
                .max_outputs = source.max_output(),
                .source = &source};
  for (const auto& input : source.inputs()) {
    schema.inputs.push_back({input.GetName(), input.GetOption() == proto::OpSchema::Optional,
                             input.GetOption() == proto::OpSchema::Variadic});
  }
  for (const auto& [name, attribute] : source.attributes()) {
    const bool has_default = attribute.default_value.has_name();
    AttributeRecord record = has_default ? record_of(attribute.default_value, nullptr) : AttributeRecord{name};
    record.type = proto::AttributeProto::AttributeType_Name(attribute.type);
    schema.attributes.push_back({std::move(record), attribute.required, has_default});
  }
  // Their order in libonnx is that of a hash table, and the same file must give the same program everywhere.
  std::ranges::sort(schema.attributes, {}, [](const Schema::Attribute& attribute) { return attribute.record.name; });
  return schema;
}

void collect_values(const proto::GraphProto& graph, proto::GraphProto& all) {
  for (const auto& tensor : graph.initializer()) {
    proto::ValueInfoProto& value = *all.add_value_info();
    value.set_name(tensor.name());
    auto& type = *value.mutable_type()->mutable_tensor_type();
    type.set_elem_type(tensor.data_type());
    auto& shape = *type.mutable_shape();
    for (const int64_t size : tensor.dims()) shape.add_dim()->set_dim_value(size);
  }
  for (const auto* values : {&graph.input(), &graph.value_info(), &graph.output()}) {
    all.mutable_value_info()->MergeFrom(*values);
  }
  for (const auto& node : graph.node()) {
    for (const auto& attribute : node.attribute()) collect_values(attribute.g(), all);
  }
}

/// A graph of nothing but the `value_info` of all graphs in the model.
proto::GraphProto inferred_values(proto::ModelProto& model) {
  try {
    proto::shape_inference::InferShapes(model);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // What was declared or inferred up to there still holds, and the walk reports a real fault more precisely.
  }
  proto::GraphProto all;
  collect_values(model.graph(), all);
  return all;
}

}  // namespace

ModelRecord read_model_record(const std::string& path) {
  constexpr int kFirstVersionWithOpsets = 3;
  const auto model = parse<proto::ModelProto>(path, "an ONNX model");
  if (!model->has_graph()) {
    throw Error::bad_input("{} has no graph: it is a truncated ONNX model, or another Protobuf message", path);
  }
  // The opsets follow the graph, so a file that was cut between the two still parses.
  if (model->opset_import().empty() && model->ir_version() >= kFirstVersionWithOpsets) {
    throw Error::bad_input("{} imports no opset, so it is a truncated or damaged ONNX model", path);
  }
  ModelRecord record{
      path, record_of(model->graph(), model), {}, opsets_of(model->opset_import()), model, model->producer_name()};
  if (record.opsets.empty()) record.opsets[""] = 1;
  for (const auto& function : model->functions()) record.functions.push_back(record_of(function, model));
  return record;
}

TensorRecord read_tensor_record(const std::string& path) {
  const auto tensor = parse<proto::TensorProto>(path, "an ONNX tensor");
  if (tensor->data_type() == proto::TensorProto::UNDEFINED) {
    throw Error::bad_input("{} holds no ONNX tensor: it is a model, or another Protobuf message", path);
  }
  return record_of(*tensor, tensor);
}

Standard::Standard(const ModelRecord& model) : model_(model) {
  const auto& known = proto::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto require_known = [&](const Opsets& opsets) {
    const auto standard = opsets.find("");
    if (standard != opsets.end() && standard->second > known.at("").second) {
      throw Error::unsupported("{} uses ONNX opset {}, but this build of Lockstep knows those up to {}", model.path,
                               standard->second, known.at("").second);
    }
  };
  require_known(model.opsets);
  for (const FunctionRecord& function : model.functions) require_known(function.opsets);
}

const Schema* Standard::find_schema(const NodeRecord& node, int64_t opset) {
  const auto [entry, is_new] = schemas_.try_emplace({node.domain, node.op, opset});
  if (is_new) {
    // ONNX Runtime had these before the standard did, and its optimizer writes them into models of any opset.
    if (node.op == "LayerNormalization") opset = std::max<int64_t>(opset, 17);
    if (node.op == "ThresholdedRelu") opset = std::max<int64_t>(opset, 10);
    const int version = static_cast<int>(std::clamp<int64_t>(opset, 0, std::numeric_limits<int>::max()));
    if (const auto* source = proto::OpSchemaRegistry::Schema(node.op, version, node.domain)) {
      entry->second = schema_of(*source);
    }
  }
  return entry->second ? &*entry->second : nullptr;
}

std::optional<FunctionRecord> Standard::definition(const NodeRecord& node, const Schema& schema, int64_t opset,
                                                   const std::vector<std::string>& inputs) {
  const proto::OpSchema& source = *schema.source;
  if (source.HasFunction()) {
    const proto::FunctionProto* function = source.GetFunction(static_cast<int>(opset));
    return record_of(function ? *function : *source.GetFunction(), nullptr);
  }
  if (!source.HasContextDependentFunction()) return std::nullopt;

  proto::NodeProto call = *node.proto;
  call.clear_attribute();
  for (const AttributeRecord& attribute : node.attributes) {
    *call.add_attribute() = *attribute.proto;
    call.mutable_attribute()->rbegin()->set_name(attribute.name);
  }
  std::vector<proto::TypeProto> types;
  for (const std::string& input : inputs) {
    const proto::TypeProto* type = find_type(input);
    types.push_back(type ? *type : proto::TypeProto());
  }
  const auto function = std::make_shared<proto::FunctionProto>();
  try {
    if (!source.BuildContextDependentFunction(proto::FunctionBodyBuildContextImpl(call, types), *function)) {
      return std::nullopt;
    }
  } catch (const std::exception& error) {
    throw Error::bad_input("{} is not a valid {}: {}", node.description(), node.op, error.what());
  }
  return record_of(*function, function);
}

int64_t Standard::element_type(const std::string& value) {
  const proto::TypeProto* type = find_type(value);
  return type ? type->tensor_type().elem_type() : 0;
}

const proto::TypeProto* Standard::find_type(const std::string& value) {
  if (!types_) {
    // libonnx's inference trusts the model, and crashes on some that are invalid.
    const auto inferred = in_child_process([&] { return inferred_values(*model_.proto).SerializeAsString(); });
    proto::GraphProto values;
    if (!inferred || !values.ParseFromString(*inferred)) {
      throw Error::bad_input("{} is not a valid ONNX model: the standard's shape inference fails on it", model_.path);
    }
    types_.emplace();
    for (const auto& value : values.value_info()) {
      types_->emplace(value.name(), std::make_shared<proto::TypeProto>(value.type()));
    }
  }
  const auto found = types_->find(value);
  return found == types_->end() ? nullptr : found->second.get();
}

}  // namespace lockstep::onnx
