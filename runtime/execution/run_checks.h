#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/graph/model.h"
#include "core/sizes/bindings.h"
#include "runtime/execution/session.h"

// How a run gives symbols their values, and holds tensors and guards to them. The planned and the interpreted
// run share this.
namespace lockstep {

/// A loop that goes on for longer is taken never to end.
inline constexpr int64_t kMostLoopRounds = 100'000'000;

/// The main block's arguments: `inputs`, then `state`, or the initial state where that is empty. Binds their
/// sizes, and throws bad input where they do not fit the model.
std::vector<Tensor> bind_arguments(const Model& model, const std::vector<Tensor>& inputs,
                                   const std::vector<Tensor>& state, Bindings& bindings);

/// Sorts the main block's results into outputs, state and written inputs.
RunResult split_results(const Model& model, const std::vector<Tensor>& results);

/// Which sizes of the loop variables and of the results of `if` and `while` bind a symbol, rather than use one.
class SizeBinders {
 public:
  explicit SizeBinders(const Graph& graph);

  /// Binds the new symbols in the type of `value`, and checks its other sizes.
  void bind(Value value, const Dims& dims, Bindings& bindings) const;

 private:
  void scan(const Block& block, std::set<std::string> defined);
  void note(const Values& values, std::set<std::string>& defined);

  /// Value and axis.
  std::set<std::pair<int, int64_t>> binders_;
};

/// Executes a `bind` on a host tensor.
void bind_number(const Node& node, const Tensor& tensor, Bindings& bindings);

/// Executes a `check`.
void check_condition(const Node& node, const Bindings& bindings);

/// Executes a `check_elements` on a host tensor.
void check_elements(const Node& node, const Tensor& holds);

/// The one element of an `if` or `while` condition on the host.
bool is_true(const Tensor& condition);

/// Throws where a loop has run too many rounds.
void check_round(int64_t round);

}  // namespace lockstep
