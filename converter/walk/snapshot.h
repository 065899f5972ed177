#pragma once

#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "mappings/source_value.h"

namespace lockstep::walk {

/// Everything that code can change, given the values that it can reach. The walk tries a branch or a round of a
/// loop, sees which of these cells it changed, and puts them back.
class Snapshot {
 public:
  /// What each cell holds at one moment, as a shallow copy.
  using Contents = SourceValues;

  /// `keeps_sizes` is false for the snapshot around a whole call, since the next call has other input sizes.
  explicit Snapshot(const SourceValues& roots, bool keeps_sizes = true);

  bool spans_calls() const { return !keeps_sizes_; }

  const Contents& initial() const { return initial_; }
  Contents capture() const;
  void restore(const Contents& contents) const;
  void restore(size_t cell, const SourceValue& content) const;

  /// Adds the cells that `contents` has changed. Throws unsupported where that is a tensor's shape.
  void add_changes(const Contents& contents, std::set<size_t>& cells) const;

  /// How many of the storages a write to another may have changed.
  int64_t count_in_doubt() const;

  /// The storage, list, dict or object that a cell is.
  const void* identity(size_t cell) const;

  /// Whether a tensor or a container existed when the snapshot was taken.
  bool existed(const SourceValue& value) const { return seen_.contains(value.identity()); }
  /// Whether a number's symbols were all bound then.
  bool existed(const Expr& number) const;

 private:
  struct Cell {
    SourceValue owner;
    /// For a tensor, the cell is either its storage or its own shape and strides.
    bool is_storage = false;
  };

  void add(const SourceValue& value);
  void add_symbols(const Expr& number);

  bool keeps_sizes_;
  std::vector<Cell> cells_;
  Contents initial_;
  std::unordered_set<const void*> seen_;
  std::set<std::string> symbols_;
};

/// A container's items, a dict's values or an object's attributes; nothing for other values.
SourceValues parts_of(const SourceValue& value);
/// A dict's keys, an object's attribute names, or a sequence's positions.
SourceValues keys_of(const SourceValue& value);
/// A new container of the kind and with the keys of `like`.
SourceValue with_parts(const SourceValue& like, const SourceValues& parts);
/// Whether two containers hold the very same things under the same keys.
bool has_same_parts(const SourceValue& a, const SourceValue& b);

}  // namespace lockstep::walk
