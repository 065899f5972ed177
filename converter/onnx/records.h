#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/files/mapped_file.h"
#include "mappings/source_value.h"

namespace onnx {
class AttributeProto;
class ModelProto;
class NodeProto;
}  // namespace onnx

// An ONNX file in plain structs, so that few files pay for compiling Protobuf's and libonnx's headers.
namespace lockstep::onnx {

struct TensorRecord {
  std::string name;
  int64_t element_type = 0;
  Dims dims;
  /// The elements as `raw_data` would hold them, whichever field did.
  SharedBytes bytes;
  /// The entries of `external_data`, where the elements lie in another file.
  std::optional<std::map<std::string, std::string>> external;
  /// A sparse tensor has these in place of elements.
  std::shared_ptr<const TensorRecord> sparse_values;
  std::shared_ptr<const TensorRecord> sparse_indices;
};

struct DeclaredSize {
  /// Nothing for a dynamic size, which may have a name.
  std::optional<int64_t> value;
  std::string name;
};

/// An input or an output of a graph. Of a sequence or an optional, the type is that of the tensors inside.
struct ValueRecord {
  enum class Kind : uint8_t { Unknown, Tensor, Sequence, Other };

  std::string name;
  Kind kind = Kind::Unknown;
  bool optional = false;
  int64_t element_type = 0;
  /// Nothing where even the rank is left open.
  std::optional<std::vector<DeclaredSize>> shape;
};

struct GraphRecord;

/// It has one of `value`, `tensor`, `graph` and `reference`, or none for a kind that no operator here reads.
struct AttributeRecord {
  std::string name;
  /// "INTS"
  std::string type;
  /// A number, a text, or a list of either.
  SourceValue value;
  std::shared_ptr<const TensorRecord> tensor;
  std::shared_ptr<const GraphRecord> graph;
  /// In a function, the attribute of the call that this stands for.
  std::string reference;
  const ::onnx::AttributeProto* proto = nullptr;
};

struct NodeRecord {
  std::string name;
  /// Empty for the standard operators.
  std::string domain;
  std::string op;
  std::string overload;
  /// An empty name stands for one that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeRecord> attributes;
  std::string doc;
  std::map<std::string, std::string> metadata;
  const ::onnx::NodeProto* proto = nullptr;

  /// Null where it is not given.
  const AttributeRecord* attribute(std::string_view attribute_name) const;
  /// "onnx::Relu", "com.example::Sharpen"
  std::string qualified_op() const;
  /// "node '/stem/Conv'", or "the Conv node that gives 'y'" where it has no name.
  std::string description() const;
};

struct GraphRecord {
  std::vector<ValueRecord> inputs;
  std::vector<ValueRecord> outputs;
  std::vector<TensorRecord> initializers;
  /// Each after those that it reads from.
  std::vector<NodeRecord> nodes;
  /// The values of enclosing graphs that it reads, at any depth.
  std::vector<std::string> captures;
};

/// Versions by domain.
using Opsets = std::map<std::string, int64_t>;

struct FunctionRecord {
  std::string domain;
  std::string name;
  std::string overload;
  GraphRecord body;
  std::vector<AttributeRecord> defaults;
  Opsets opsets;
  /// Keeps alive what the records of a generated function point to.
  std::shared_ptr<const void> owner;
};

struct ModelRecord {
  std::string path;
  GraphRecord graph;
  std::vector<FunctionRecord> functions;
  Opsets opsets;
  /// Owns what the records point to.
  std::shared_ptr<::onnx::ModelProto> proto;
  /// "pytorch"
  std::string producer;
};

/// Throws bad input where the file is truncated, damaged or holds no model.
ModelRecord read_model_record(const std::string& path);
/// The same for a `.pb` file of one tensor.
TensorRecord read_tensor_record(const std::string& path);

/// Puts the nodes in an order in which they can run, keeping the file's where it is one, and fills in `captures`.
/// Throws bad input for a cycle, and for a value that is defined twice.
void order_nodes(GraphRecord& graph);

}  // namespace lockstep::onnx
