// The writer's part of the `onnx` module, and its one file that includes protobuf and libonnx.

#include <google/protobuf/io/coded_stream.h>
#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <array>

#include "core/error.h"
#include "core/version.h"
#include "mappings/onnx/element_types.h"
#include "writer/onnx_model.h"
#include "writer/translate.h"

namespace lockstep::writer {
namespace {

namespace proto = ::onnx;

/// The oldest version of the format that has each opset, since a runtime refuses one that is newer than itself.
constexpr std::array<int64_t, kNewestOpset - kOldestOpset + 1> kIrVersions = {8, 8, 9, 9, 10, 10, 11, 12, 13, 13, 13};

/// Shape inference reads lists of sizes and axes, which are no longer than this.
constexpr int64_t kMostInspectedBytes = 1024;

int32_t element_type(DType dtype) { return static_cast<int32_t>(onnx::code_of(dtype)); }

void describe(const OnnxValue& value, proto::ValueInfoProto& info) {
  info.set_name(value.name);
  proto::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(element_type(value.type.dtype));
  proto::TensorShapeProto& shape = *type.mutable_shape();
  for (const Expr& size : value.type.shape) {
    proto::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if (size.is_constant()) {
      dimension.set_dim_value(size.integer());
    } else if (const std::string text = to_string(size); !text.ends_with("...")) {
      // Runtimes take axes of one name to be equal, which two texts that were cut short need not be.
      dimension.set_dim_param(text);
    }
  }
}

struct AttributeSetter {
  proto::AttributeProto& attribute;

  void operator()(int64_t value) const {
    attribute.set_type(proto::AttributeProto::INT);
    attribute.set_i(value);
  }
  void operator()(double value) const {
    attribute.set_type(proto::AttributeProto::FLOAT);
    attribute.set_f(static_cast<float>(value));
  }
  void operator()(const std::string& value) const {
    attribute.set_type(proto::AttributeProto::STRING);
    attribute.set_s(value);
  }
  void operator()(const Dims& values) const {
    attribute.set_type(proto::AttributeProto::INTS);
    attribute.mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    attribute.set_type(proto::AttributeProto::STRINGS);
    attribute.mutable_strings()->Add(values.begin(), values.end());
  }
};

void fill(const OnnxGraph& graph, proto::GraphProto& target) {
  target.set_name(graph.name);
  for (const OnnxValue& value : graph.inputs) describe(value, *target.add_input());
  for (const OnnxValue& value : graph.outputs) describe(value, *target.add_output());
  for (const OnnxValue& value : graph.values) describe(value, *target.add_value_info());
  for (const OnnxNode& node : graph.nodes) {
    proto::NodeProto& written = *target.add_node();
    written.set_op_type(node.type);
    written.set_name(node.name);
    written.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
    written.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
    for (const auto& [name, value] : node.attributes) {
      proto::AttributeProto& attribute = *written.add_attribute();
      attribute.set_name(name);
      std::visit(AttributeSetter{attribute}, value);
    }
    for (size_t i = 0; i < node.bodies.size(); ++i) {
      proto::AttributeProto& attribute = *written.add_attribute();
      attribute.set_name(node.type == "Loop" ? "body" : i == 0 ? "then_branch" : "else_branch");
      attribute.set_type(proto::AttributeProto::GRAPH);
      fill(node.bodies[i], *attribute.mutable_g());
    }
  }
}

proto::ModelProto without_graph(const OnnxModel& model) {
  proto::ModelProto header;
  header.set_ir_version(kIrVersions.at(model.opset - kOldestOpset));
  header.set_producer_name("lockstep");
  header.set_producer_version(std::string(version()));
  proto::OperatorSetIdProto& standard = *header.add_opset_import();
  standard.set_domain("");
  standard.set_version(model.opset);
  return header;
}

proto::TensorProto without_elements(const OnnxInitializer& initializer) {
  proto::TensorProto tensor;
  tensor.set_name(initializer.name);
  tensor.set_data_type(static_cast<int32_t>(initializer.element_type()));
  for (const int64_t size : initializer.dims()) tensor.add_dims(size);
  return tensor;
}

void point_to(const ExternalPlace& place, int64_t length, proto::TensorProto& tensor) {
  const auto set = [&](const char* key, const std::string& value) {
    proto::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  tensor.set_data_location(proto::TensorProto::EXTERNAL);
  set("location", place.location);
  set("offset", to_string(place.offset));
  set("length", to_string(length));
}

/// What opens a field that holds `length` bytes.
std::string field_header(uint32_t number, size_t length) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> bytes{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, bytes.data());
  return {bytes.data(), CodedOutputStream::WriteVarint64ToArray(length, end)};
}

void check(const OnnxModel& model) {
  proto::ModelProto outline = without_graph(model);
  proto::GraphProto& graph = *outline.mutable_graph();
  fill(model.graph, graph);
  for (const OnnxInitializer& initializer : model.initializers) {
    if (initializer.byte_size() > kMostInspectedBytes) {
      proto::ValueInfoProto& input = *graph.add_input();
      describe({initializer.name, {initializer.tensor.dtype(), to_shape(initializer.dims())}}, input);
      input.mutable_type()->mutable_tensor_type()->set_elem_type(static_cast<int32_t>(initializer.element_type()));
    } else {
      std::string& elements = *(*graph.add_initializer() = without_elements(initializer)).mutable_raw_data();
      initializer.read([&](std::string_view bytes) { elements += bytes; });
    }
  }
  try {
    proto::checker::check_model(outline, /*full_check=*/true);
  } catch (const std::runtime_error& error) {
    throw Error::internal("ONNX's checker refuses what Lockstep would write").add_line(printable(error.what()));
  }
}

/// Each weight goes from where it lies straight into the file, where a message would hold a second copy of them all.
void write(const OnnxModel& model, const std::vector<ExternalPlace>& places, OutputFile& file) {
  proto::GraphProto graph;
  fill(model.graph, graph);
  const std::string nodes = graph.SerializeAsString();
  size_t length = nodes.size();
  std::vector<std::string> heads;
  for (size_t i = 0; i < places.size(); ++i) {
    const OnnxInitializer& initializer = model.initializers[i];
    proto::TensorProto tensor = without_elements(initializer);
    const bool is_external = !places[i].location.empty();
    if (is_external) point_to(places[i], initializer.byte_size(), tensor);
    const size_t inline_bytes = is_external ? 0 : initializer.byte_size();
    std::string head = tensor.SerializeAsString();
    if (!is_external) head += field_header(proto::TensorProto::kRawDataFieldNumber, inline_bytes);
    head.insert(0, field_header(proto::GraphProto::kInitializerFieldNumber, head.size() + inline_bytes));
    length += head.size() + inline_bytes;
    heads.push_back(std::move(head));
  }
  const std::string header =
      without_graph(model).SerializeAsString() + field_header(proto::ModelProto::kGraphFieldNumber, length);
  if (header.size() + length > INT32_MAX) {
    throw Error::unsupported("the model would take {} bytes, and protobuf reads no more than {}", length, INT32_MAX);
  }
  file.write(header);
  file.write(nodes);
  for (size_t i = 0; i < heads.size(); ++i) {
    file.write(heads[i]);
    if (places[i].location.empty()) model.initializers[i].read([&](std::string_view bytes) { file.write(bytes); });
  }
}

}  // namespace
}  // namespace lockstep::writer

namespace writer = lockstep::writer;

extern "C" {
writer::CheckOnnx lockstep_check_onnx;
writer::WriteOnnx lockstep_write_onnx;
}

void lockstep_check_onnx(const writer::OnnxModel& model) { writer::check(model); }

void lockstep_write_onnx(const writer::OnnxModel& model, const std::vector<writer::ExternalPlace>& places,
                         lockstep::OutputFile& file) {
  writer::write(model, places, file);
}
