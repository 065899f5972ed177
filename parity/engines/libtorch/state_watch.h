#pragma once

#include <ATen/core/ivalue.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "parity/engines/engine.h"

namespace lockstep::libtorch {

struct NamedValue {
  std::string name;
  c10::IValue value;
};

/// A copy on the host of a tensor or a number; no tensor for any other value.
Tensor copy_out(const c10::IValue& leaf);

/// Finds what calls change in a model by looking, so that it does not rest on the conversion's idea of the state.
class StateWatch {
 public:
  /// `roots` are the model's objects or tensors, before the first call.
  explicit StateWatch(const std::vector<NamedValue>& roots);

  /// Fills in the state of `result`.
  void report(const std::vector<NamedValue>& roots, EngineResult& result);

 private:
  std::string fingerprint(const NamedValue& leaf) const;

  /// Tensors too large to read after each call. They count their own writes.
  std::set<std::string> large_;
  std::map<std::string, std::string> initial_;
  std::set<std::string> changed_;
};

}  // namespace lockstep::libtorch
