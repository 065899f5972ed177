#pragma once

#include <set>

#include "converter/program.h"

namespace lockstep::walk {

/// What the walk must know about the rest of a program before it gets there.
class Lookahead {
 public:
  explicit Lookahead(const Program& program);

  /// Whether `prim::ListUnpack` takes the list.
  bool is_unpacked(VariableId list) const { return unpacked_.contains(list); }
  /// Whether the value can reach anything but the text of an exception, a warning or a print.
  bool affects_results(VariableId variable) const { return affecting_.contains(variable); }
  bool takes_gradients() const { return takes_gradients_; }

 private:
  void add(const SourceBlock& block);

  std::set<VariableId> unpacked_;
  std::set<VariableId> affecting_;
  bool takes_gradients_ = false;
};

}  // namespace lockstep::walk
