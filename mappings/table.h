#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mappings/call.h"

namespace lockstep {

/// One source operator in native ops. It may return a `Value`, `Values`, an `Expr`, a `Shape` or any
/// `SourceValue`. `Values` serve both for several results and for one list.
using Mapping = std::function<SourceValue(Call&)>;

/// How a source operator answers to a change in the last bit of its operands. Verification needs to know this to tell
/// rounding from a fault. An operator that turns floats into integers or bool is a step without saying so.
enum class Trait : uint8_t {
  Step,       ///< Its floating result jumps, as that of `floor` does.
  Kink,       ///< Its first or second derivative jumps, as that of `abs` does.
  Rectifier,  ///< A kink whose gradient goes by its result alone.
  Sum,        ///< It adds up many terms, which PyTorch does more exactly than their dtype requires.
  Tail,       ///< Its result decays to 0, where usual formulas keep a fixed number of decimals and not of digits.
  Saturates,  ///< Its result levels off at 1 or -1, so even those whole numbers have been rounded.
};

/// The mappings by operator name: "aten::add", "torchvision::nms", "onnx::Relu", "com.microsoft::Gelu".
class MappingTable {
 public:
  /// The mapping of "aten::add" serves every overload, `add.out` and `add_` too: the walk writes its result
  /// to `out` or `self`. That holds as well for an operator such as "aten::uniform_" that is added under its
  /// in-place name. A name with an overload, "aten::max.dim", goes before the one without.
  void add(std::string_view name, Mapping mapping);
  /// One mapping under several names.
  void add(std::initializer_list<std::string_view> names, const Mapping& mapping);

  /// Names are without an overload, and serve the in-place operator too.
  void declare(Trait trait, std::initializer_list<std::string_view> names);
  bool has(Trait trait, std::string_view op) const;

  /// Null where the operator has no mapping.
  const Mapping* find(std::string_view op, std::string_view overload = {}) const;
  /// Sorted, without overloads.
  std::vector<std::string> names() const;
  /// The names that were added twice. The later mapping stands, which is how a plug-in replaces one.
  const std::vector<std::string>& replaced() const { return replaced_; }

 private:
  std::map<std::string, Mapping, std::less<>> mappings_;
  std::set<std::pair<Trait, std::string>> traits_;
  std::vector<std::string> replaced_;
};

/// The table that conversions use. Plug-ins add to it when they are loaded.
MappingTable& mapping_table();

/// Adds a file's mappings when its library is loaded: `const MappingGroup kActivations(add_activations);`
struct MappingGroup {
  explicit MappingGroup(void (*add)(MappingTable&)) { add(mapping_table()); }
};

/// "aten::add" for "aten::add_", and "aten::__and__" for "aten::__iand__". Any other name is its own.
std::string functional_name(std::string_view op);

}  // namespace lockstep
