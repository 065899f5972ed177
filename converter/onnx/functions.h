#pragma once

#include <map>
#include <string>
#include <tuple>

#include "converter/onnx/records.h"

namespace lockstep::onnx {

/// The functions that a model defines for itself.
class LocalFunctions {
 public:
  /// Throws bad input where expanding them would go too deep or give too many nodes. Functions that each call the next
  /// one twice can make a tiny file grow beyond any memory.
  explicit LocalFunctions(const ModelRecord& model);

  /// Null where the node calls none of them.
  const FunctionRecord* find(const NodeRecord& node) const;

 private:
  struct Extent {
    int64_t nodes = 0;
    int depth = 0;
  };

  Extent measure(const GraphRecord& graph, int depth);

  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const FunctionRecord*> functions_;
  std::map<const GraphRecord*, Extent> extents_;
};

}  // namespace lockstep::onnx
