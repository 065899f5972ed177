#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "converter/walk/snapshot.h"
#include "mappings/source_tensor.h"

// Where paths meet, after a branch, at the top of a loop or between calls, one source value must stand for what each
// path brings. What they all agree on stays known at conversion, and the rest travels as tensors.
namespace lockstep::walk {

/// A value as one path leaves it, safe from later changes.
struct Sample {
  /// Reads the tensors into the graph's current block.
  explicit Sample(const SourceValue& value, const Snapshot& outside);

  /// Of a list of tuples: see columns.h.
  Sample column(size_t place) const;

  /// The value itself, for its identity.
  SourceValue original;
  /// A deep copy, but for the modules that existed outside.
  SourceValue copy;
  std::vector<Sample> parts;
};

/// What several samples have in common.
class JoinedType {
 public:
  /// Where two samples are those of a branch, `condition` tells when the first applies. Throws unsupported where
  /// no one form fits them, as with tensors of two ranks.
  JoinedType(Graph& graph, std::vector<const Sample*> samples, const Snapshot& outside,
             const std::optional<Expr>& condition);

  /// Whether both put the same parts into tensors of the same types.
  bool matches(const JoinedType& other) const;

  /// The types of those tensors, with fresh symbols for the sizes that vary, and their paths under `path`.
  void describe(const std::string& path, TensorTypes& types, std::vector<std::string>& paths) const;
  /// Appends the tensors for one of the samples. A null one is unset, and gives zeros.
  void flatten(const Sample* sample, Values& tensors) const;
  /// The inverse, which takes its tensors from the front.
  SourceValue rebuild(std::span<const Value>& tensors) const;

  const std::vector<JoinedType>& parts() const { return parts_; }

 private:
  enum class Kind : uint8_t { Known, Number, Tensor, Container, Optional, Rows, Columns };
  struct Context;

  JoinedType(const std::vector<const Sample*>& samples, const Context& context);
  void join_optionals(const std::vector<const Sample*>& samples, const SourceValue& absent, const Context& context);
  void join_numbers(const std::vector<const Sample*>& samples, const Context& context);
  void join_tensors(const std::vector<const Sample*>& samples, const Context& context);
  void join_containers(const std::vector<const Sample*>& samples, const Context& context);
  void join_rows(const std::vector<const Sample*>& samples, const Context& context);
  void join_columns(const std::vector<const Sample*>& samples, size_t count, const Context& context);
  void join_types(const TensorTypes& types, const Snapshot& outside);
  std::optional<int64_t> ragged_axis() const;
  TensorType placeholder_type() const;
  SourceValue aliasing(Value value, const AxisOrder& order = {}) const;

  Graph* graph_;
  Kind kind_ = Kind::Known;
  /// The value where it is known, for a container one with its keys, and for an optional what stands for nothing.
  SourceValue value_;
  /// Of a tensor, a number or the items of rows. Nothing stands for a size that varies.
  DType dtype_ = DType::F32;
  std::vector<std::optional<Expr>> sizes_;
  /// A branch on sizes leaves sizes that are still expressions in the inputs'.
  std::optional<Shape> chosen_shape_;
  /// A tensor's order in memory, where it is dense in the same order on all paths.
  std::optional<AxisOrder> order_;
  bool requires_grad_ = false;
  bool of_numbers_ = false;
  /// The memory that the result may share, and when.
  std::vector<std::pair<std::shared_ptr<Storage>, Expr>> aliases_;
  std::vector<JoinedType> parts_;
};

}  // namespace lockstep::walk
