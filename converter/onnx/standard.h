#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "converter/onnx/records.h"

namespace onnx {
class OpSchema;
class TypeProto;
}  // namespace onnx

namespace lockstep::onnx {

/// An operator as one version of the standard defines it.
struct Schema {
  struct Input {
    std::string name;
    bool optional = false;
    /// Takes all remaining inputs.
    bool variadic = false;
  };
  struct Attribute {
    /// With the name and the type, and the default where `has_default`.
    AttributeRecord record;
    bool required = false;
    bool has_default = false;
  };

  std::vector<Input> inputs;
  std::vector<Attribute> attributes;
  int64_t min_inputs = 0;
  int64_t max_inputs = 0;
  int64_t max_outputs = 0;
  const ::onnx::OpSchema* source = nullptr;
};

/// What libonnx knows about a model's operators and values.
class Standard {
 public:
  /// Throws unsupported where the model imports an opset that is newer than libonnx.
  explicit Standard(const ModelRecord& model);

  /// Null for an operator that the standard does not have at that version.
  const Schema* find_schema(const NodeRecord& node, int64_t opset);

  /// The operator in terms of others, where the standard defines it so. Such a definition may depend on the
  /// inputs' types: `inputs` are their names in the model's own graphs, or empty where they have none there.
  std::optional<FunctionRecord> definition(const NodeRecord& node, const Schema& schema, int64_t opset,
                                           const std::vector<std::string>& inputs);

  /// The element type of a tensor in the model's own graphs; 0 where ONNX's inference cannot tell it.
  int64_t element_type(const std::string& value);

 private:
  const ::onnx::TypeProto* find_type(const std::string& value);

  const ModelRecord& model_;
  std::map<std::tuple<std::string, std::string, int64_t>, std::optional<Schema>> schemas_;
  /// Inferred on first use, since most models need none.
  std::optional<std::map<std::string, std::shared_ptr<const ::onnx::TypeProto>>> types_;
};

}  // namespace lockstep::onnx
