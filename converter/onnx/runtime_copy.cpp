#include "converter/onnx/runtime_copy.h"

#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <algorithm>

#include "converter/onnx/taps.h"
#include "converter/onnx/tensors.h"

namespace lockstep::onnx {
namespace {

namespace proto = ::onnx;

/// ONNX Runtime 1.24 refuses a later one, whatever the model holds.
constexpr int64_t kRuntimeOpset = 25;

/// The first opset in which each of the graph's operators means what it does in `opset`.
int64_t needed_opset(const GraphRecord& graph, int opset) {
  int64_t needed = 0;
  for (const NodeRecord& node : graph.nodes) {
    for (const AttributeRecord& attribute : node.attributes) {
      if (attribute.graph) needed = std::max(needed, needed_opset(*attribute.graph, opset));
    }
    const auto* schema = node.domain.empty() ? proto::OpSchemaRegistry::Schema(node.op, opset) : nullptr;
    // Opset 27 gave Range half precision, and an attribute for it. With neither, it is as it was.
    if (schema == nullptr || (node.op == "Range" && schema->since_version() == 27 && node.attributes.empty())) continue;
    needed = std::max<int64_t>(needed, schema->since_version());
  }
  return needed;
}

template <typename Owner>
void set_standard_import(Owner& owner, int64_t opset) {
  for (auto& import : *owner.mutable_opset_import()) {
    if (import.domain().empty() || import.domain() == "ai.onnx") import.set_version(std::min(import.version(), opset));
  }
}

class DataResolver {
 public:
  explicit DataResolver(const std::string& path) : loader_(path) {}

  void visit(proto::GraphProto& graph) const {
    for (auto& tensor : *graph.mutable_initializer()) visit(tensor);
    for (auto& tensor : *graph.mutable_sparse_initializer()) visit(tensor);
    for (auto& node : *graph.mutable_node()) visit(node);
  }

  void visit(proto::NodeProto& node) const {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) visit(*attribute.mutable_t());
      if (attribute.has_sparse_tensor()) visit(*attribute.mutable_sparse_tensor());
      if (attribute.has_g()) visit(*attribute.mutable_g());
    }
  }

 private:
  void visit(proto::SparseTensorProto& tensor) const {
    visit(*tensor.mutable_values());
    visit(*tensor.mutable_indices());
  }

  void visit(proto::TensorProto& tensor) const {
    if (tensor.data_location() != proto::TensorProto::EXTERNAL) return;
    for (auto& entry : *tensor.mutable_external_data()) {
      if (entry.key() == "location")
        entry.set_value(loader_.locate(entry.value()).lexically_relative(kDataRoot).string());
    }
  }

  TensorLoader loader_;
};

}  // namespace

std::optional<int64_t> earlier_opset(const ModelRecord& model) {
  const auto imported = model.opsets.find("");
  if (imported == model.opsets.end() || imported->second <= kRuntimeOpset) return std::nullopt;
  const auto opset = static_cast<int>(imported->second);
  int64_t needed = std::max(kRuntimeOpset, needed_opset(model.graph, opset));
  for (const FunctionRecord& function : model.functions) needed = std::max(needed, needed_opset(function.body, opset));
  return needed < opset ? std::optional(needed) : std::nullopt;
}

void set_opset(proto::ModelProto& model, int64_t opset) {
  set_standard_import(model, opset);
  for (auto& function : *model.mutable_functions()) set_standard_import(function, opset);
}

void resolve_external_data(proto::ModelProto& model, const std::string& path) {
  const DataResolver resolver(path);
  resolver.visit(*model.mutable_graph());
  for (auto& function : *model.mutable_functions()) {
    for (auto& node : *function.mutable_node()) resolver.visit(node);
  }
}

}  // namespace lockstep::onnx
