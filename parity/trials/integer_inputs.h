#pragma once

#include <optional>
#include <set>
#include <vector>

#include "parity/report/report.h"
#include "parity/trials/graph_facts.h"
#include "parity/trials/inputs.h"
#include "parity/trials/sides.h"

namespace lockstep::parity {

/// The ranges of the integer inputs, and which rows of the tables that they index the trials have read.
class IntegerInputs {
 public:
  /// What a range that the user has not given goes by. The reference may reject the first and take a later one.
  enum class Basis : uint8_t { Tables, Example, Bits };

  explicit IntegerInputs(const Sides& sides);

  /// Takes real inputs as the example, in place of the one in the reference's file.
  void set_example(const std::vector<Tensor>& inputs);
  /// For every input; nothing where only the default is known.
  std::vector<std::optional<ValueRange>> ranges(const SizeChoice& sizes, Basis basis) const;
  /// The same with more than 0 and 1 for those that are neither indices nor flags. Empty where there are none.
  std::vector<std::optional<ValueRange>> wider_ranges(const SizeChoice& sizes, Basis basis) const;

  /// For an input of a few elements: those of 0, 1 and a larger value that no trial has given it, since chance may not.
  std::vector<int64_t> untried_values(size_t position, const SizeChoice& sizes) const;
  /// The inputs with nothing masked out: a mask of integers is all 1, and one of truth values has only its commoner
  /// value. Nothing where no mask changes.
  std::optional<std::vector<Tensor>> without_padding(std::vector<Tensor> inputs) const;

  void note(const std::vector<Tensor>& inputs);
  /// Puts rows that no trial has read into up to `share` of each input: those in which the two sides' tables differ,
  /// the first and the last, and all others where the tables cannot be compared.
  void plant_rows(std::vector<Tensor>& inputs, double share) const;
  /// Whether rows are left that call for trials of their own.
  bool has_rows_in_doubt() const;
  std::vector<Coverage::Table> coverage() const;

 private:
  struct Input {
    std::vector<Lookup> lookups;
    std::optional<ValueRange> example;
    bool is_flag = false;
    /// The values that it has had, while it has few elements.
    std::set<int64_t> tried;
    /// Where it indexes constant tables: the first id, and whether each from there has been read.
    int64_t first = 0;
    std::vector<bool> is_read;
    /// The most doubtful first.
    std::vector<int64_t> in_doubt;
  };

  std::optional<ValueRange> range_of_tables(const Input& input, const Bindings& bindings) const;
  void list_rows(size_t position, const std::vector<Lookup>& others);

  const Sides& sides_;
  std::vector<Input> inputs_;
};

}  // namespace lockstep::parity
