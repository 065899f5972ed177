#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "writer/call.h"

namespace lockstep::writer {

/// What stands for a node's outputs.
struct Results {
  Values values;

  Results() = default;
  Results(Value value) : values{value} {}
  Results(Values all) : values(std::move(all)) {}
};

/// One native op in ONNX's operators. It throws unsupported, with the reason, for a use that cannot be written.
using Rule = std::function<Results(const Call&)>;

/// The rules by the name of the native op.
class RuleTable {
 public:
  void add(std::string_view op, Rule rule);
  void add(std::initializer_list<std::string_view> ops, const Rule& rule);
  /// Null where the op has none.
  const Rule* find(std::string_view op) const;

 private:
  std::map<std::string, Rule, std::less<>> rules_;
};

RuleTable& rule_table();

/// Adds a file's rules when its library is loaded: `const RuleGroup kMovement(add_movement);`
struct RuleGroup {
  explicit RuleGroup(void (*add)(RuleTable&)) { add(rule_table()); }
};

/// The op is one operator with the same inputs.
Rule same_as(std::string_view type);

/// `rule`, with narrower floats widened to `dtype` first and the results rounded once, as the native kernels do.
Rule computed_in(DType dtype, Rule rule);

}  // namespace lockstep::writer
