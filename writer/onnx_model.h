#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/files/output_file.h"
#include "core/graph/tensor_type.h"

// An ONNX model as plain data, so that nothing but its serialization needs protobuf.
namespace lockstep::writer {

struct OnnxAttribute {
  std::string name;
  std::variant<int64_t, double, std::string, Dims, std::vector<std::string>> value;
};
using OnnxAttributes = std::vector<OnnxAttribute>;

struct OnnxValue {
  std::string name;
  TensorType type;
};

struct OnnxGraph;

struct OnnxNode {
  std::string type;
  std::string name;
  /// An optional one that is left out has an empty name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  OnnxAttributes attributes;
  /// The two branches of an If, or the body of a Loop.
  std::vector<OnnxGraph> bodies;
};

struct OnnxGraph {
  std::string name;
  std::vector<OnnxValue> inputs;
  std::vector<OnnxValue> outputs;
  /// Those that are neither.
  std::vector<OnnxValue> values;
  std::vector<OnnxNode> nodes;
};

/// ONNX's codes for its integers of 4 bits, which Lockstep holds in a u8 or an i8 each.
inline constexpr int64_t kUint4 = 21;
inline constexpr int64_t kInt4 = 22;

struct OnnxInitializer {
  /// What is done to the tensor on its way into the file. That goes piece by piece, so no weight is in memory twice.
  enum class Change : uint8_t { None, Transpose, ToFourBits };

  std::string name;
  Tensor tensor;
  Change change = Change::None;

  // Of what is in the file.
  Dims dims() const;
  int64_t element_type() const;
  int64_t byte_size() const;
  /// Hands the elements over in pieces, each of which lives for the call.
  void read(const std::function<void(std::string_view bytes)>& take) const;
};

struct OnnxModel {
  int64_t opset = 0;
  OnnxGraph graph;
  std::vector<OnnxInitializer> initializers;
};

// The `onnx` module exports these as `extern "C" lockstep_check_onnx` and `lockstep_write_onnx`.

/// Throws an internal error unless ONNX's checker and its strict shape inference accept the model.
using CheckOnnx = void(const OnnxModel& model);

/// Where an initializer lies in the file of external data.
struct ExternalPlace {
  /// Relative to the model's folder. Empty for one that the model holds itself.
  std::string location;
  int64_t offset = 0;
};
/// `places` has an entry for each initializer.
using WriteOnnx = void(const OnnxModel& model, const std::vector<ExternalPlace>& places, OutputFile& file);

}  // namespace lockstep::writer
