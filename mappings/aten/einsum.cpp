#include <algorithm>
#include <cctype>
#include <map>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/aten/views.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/linalg/matrices.h"

// Einstein summation and tensordot, as a chain of batched matrix products.
namespace lockstep::aten {
namespace {

/// A letter, or a negative number for an axis under the ellipsis, counted from its end.
using Labels = std::vector<int>;

bool contains(const Labels& labels, int label) { return std::count(labels.begin(), labels.end(), label) > 0; }

Labels operator+(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// A tensor with a label on each axis.
struct Term {
  Value x;
  Labels labels;

  int64_t axis_of(int label) const { return std::find(labels.begin(), labels.end(), label) - labels.begin(); }

  Shape sizes_of(const Labels& wanted) const {
    Shape sizes;
    for (const int label : wanted) sizes.push_back(x.size(axis_of(label)));
    return sizes;
  }

  Value arranged(const Labels& order) const {
    std::vector<int64_t> axes;
    for (const int label : order) axes.push_back(axis_of(label));
    return ops::permuted(x, axes);
  }

  /// Replaces each pair of axes that share a label by their diagonal.
  void take_diagonals() {
    for (int64_t second = 0; second < std::ssize(labels); ++second) {
      const int label = labels[second];
      const int64_t first = axis_of(label);
      if (first == second) continue;
      ops::check_that(x.graph(), eq(x.size(first), x.size(second)),
                      format_text("einsum repeats a label on unequal axes of {}", x));
      x = ops::main_diagonal(ops::move_axis(ops::move_axis(x, second, -1), first, -1));
      labels.erase(labels.begin() + second);
      labels.erase(labels.begin() + first);
      labels.push_back(label);
      second = 0;
    }
  }

  void sum_all_but(const Labels& needed) {
    Reduced dropped;
    for (const int label : labels) {
      if (!contains(needed, label)) dropped.axes.push_back(axis_of(label));
    }
    if (!dropped.axes.empty()) x = dropped.sum(x);
    std::erase_if(labels, [&](int label) { return !contains(needed, label); });
  }

  /// Broadcasts the axes that it shares with `other`.
  void match(const Term& other, const Labels& shared) {
    Shape shape = x.shape();
    for (const int label : shared)
      shape[axis_of(label)] = broadcast_size(shape[axis_of(label)], other.x.size(other.axis_of(label)));
    x = ops::broadcast_to(x, shape);
  }
};

/// The product of two terms, summed over every label that is not `needed`.
Term contract(const Call& call, Term a, Term b, const Labels& needed) {
  // As in PyTorch, an axis that meets one of size 1 is summed before the product, which shows where that is not finite.
  Labels kept = needed;
  const auto is_long = [](const Term& term, int label) { return !term.x.size(term.axis_of(label)).is(1); };
  for (const int label : a.labels) {
    if (contains(b.labels, label) && is_long(a, label) && is_long(b, label)) kept.push_back(label);
  }
  a.sum_all_but(kept);
  b.sum_all_but(kept);
  Labels batch;
  Labels summed;
  Labels rows;
  Labels columns = b.labels;
  for (const int label : a.labels) {
    (!contains(b.labels, label) ? rows : contains(needed, label) ? batch : summed).push_back(label);
    std::erase(columns, label);
  }
  a.match(b, summed);
  b.match(a, summed);
  const auto as_matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    Shape shape = term.sizes_of(batch);
    shape.insert(shape.end(), {product(term.sizes_of(down)), product(term.sizes_of(across))});
    return ops::reshaped(term.arranged(batch + down + across), shape);
  };
  const Value left = as_matrices(a, rows, summed);
  const Value right = as_matrices(b, summed, columns);
  const Value result =
      call.invoke(summed.empty() ? "aten::mul" : "aten::matmul", {{"self", left}, {"other", right}}).value();

  Shape shape = ops::batch_shape(result, a.sizes_of(rows));
  for (const Expr& size : b.sizes_of(columns)) shape.push_back(size);
  return {ops::reshaped(result, shape), batch + rows + columns};
}

/// `dotted` says how many axes an ellipsis in `text` stands for, given the number of letters.
Labels parse_labels(std::string_view text, const std::function<int64_t(int64_t letters)>& dotted) {
  const size_t dots = text.find("...");
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == dots) {
      for (int64_t back = dotted(std::ssize(text) - 3); back > 0; --back) labels.push_back(static_cast<int>(-back));
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(text[i])) != 0) {
      labels.push_back(text[i]);
    } else {
      throw Error::bad_input("einsum cannot read the subscripts '{}'", printable(text));
    }
  }
  return labels;
}

/// Without an arrow, the result has the ellipsis, then the letters that occur once in alphabetical order.
Labels implicit_result(const std::vector<Term>& terms) {
  std::map<int, int> counts;
  for (const Term& term : terms) {
    for (const int label : term.labels) ++counts[label];
  }
  Labels result;
  for (const auto& [label, count] : counts) {
    if (label < 0 || count == 1) result.push_back(label);
  }
  return result;
}

std::vector<Term> parse_terms(std::string_view text, const Values& operands) {
  if (std::count(text.begin(), text.end(), ',') + 1 != std::ssize(operands)) {
    throw Error::bad_input("einsum got {} for the subscripts '{}'", count_of(std::ssize(operands), "operand"),
                           printable(text));
  }
  std::vector<Term> terms;
  for (const Value x : operands) {
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    terms.push_back({x, parse_labels(own, [&](int64_t letters) { return x.rank() - letters; })});
    if (std::ssize(terms.back().labels) != x.rank())
      throw Error::bad_input("einsum's subscripts '{}' do not fit {}", printable(own), x);
  }
  return terms;
}

SourceValue einsum(Call& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  call.waive("path");  // The order of the products changes rounding alone.
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = parse_terms(std::string_view(equation).substr(0, arrow), call.tensors("tensors"));
  Labels all;
  const DType dtype = call.result_type({"tensors"});
  for (Term& term : terms) {
    all = all + term.labels;
    term.x = ops::to_dtype(term.x, dtype);
  }
  const int64_t dotted = all.empty() ? 0 : std::max(-*std::min_element(all.begin(), all.end()), 0);
  const Labels result = arrow == std::string::npos
                            ? implicit_result(terms)
                            : parse_labels(equation.substr(arrow + 2), [&](int64_t) { return dotted; });
  for (const int label : result) {
    if (!contains(all, label))
      throw Error::bad_input("the result of einsum '{}' has a label that no operand has", printable(equation));
  }

  for (Term& term : terms) term.take_diagonals();
  Term total = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed = needed + terms[later].labels;
    total = contract(call, total, terms[i], needed);
  }
  // PyTorch permutes a single operand, or takes its diagonals, without a copy.
  const bool is_view = terms.size() == 1 && total.labels.size() == result.size();
  total.sum_all_but(result);
  if (is_view) return views::stand_in(call.argument("tensors").items().front().tensor(), total.arranged(result));
  return total.arranged(result);
}

/// What `bilinear` decomposes into: three factors, each without some of the axes, summed over others.
Value trilinear(Call& call) {
  call.waive("unroll_dim");
  const int64_t rank = call.tensor("i1").rank() + std::ssize(call.integers("expand1"));
  const auto axes_but = [&](const std::string& name) {
    const std::vector<int64_t> left_out = normalize_axes(call.integers(name), rank);
    Labels labels;
    for (int axis = 0; axis < rank; ++axis) {
      if (std::ranges::count(left_out, axis) == 0) labels.push_back(axis);
    }
    return labels;
  };
  std::vector<Term> terms;
  for (const std::string place : {"1", "2", "3"}) {
    const Term& term = terms.emplace_back(Term{call.tensor("i" + place), axes_but("expand" + place)});
    if (term.x.rank() != std::ssize(term.labels)) throw Error::bad_input("{} does not expand to {} axes", term.x, rank);
  }
  const Labels result = axes_but("sumdim");
  const auto is_had = [&](int label) { return contains(terms[0].labels + terms[1].labels + terms[2].labels, label); };
  if (!std::ranges::all_of(result, is_had)) throw Error::unsupported("an axis that no factor has is not supported");
  Term total = contract(call, contract(call, terms[0], terms[1], result + terms[2].labels), terms[2], result);
  total.sum_all_but(result);
  return total.arranged(result);
}

Value tensordot(Call& call) {
  Term a{call.tensor("self"), {}};
  Term b{call.tensor("other"), {}};
  const std::vector<int64_t> of_a = normalize_axes(call.integers("dims_self"), a.x.rank());
  const std::vector<int64_t> of_b = normalize_axes(call.integers("dims_other"), b.x.rank());
  if (of_a.size() != of_b.size()) throw Error::bad_input("tensordot cannot pair the axes {} with {}", of_a, of_b);
  for (int label = 0; label < a.x.rank() + b.x.rank(); ++label) (label < a.x.rank() ? a : b).labels.push_back(label);
  Labels kept = a.labels + b.labels;
  for (size_t i = 0; i < of_a.size(); ++i) {
    std::erase(kept, a.labels[of_a[i]]);
    std::erase(kept, b.labels[of_b[i]]);
    b.labels[of_b[i]] = a.labels[of_a[i]];
  }
  return contract(call, a, b, kept).x;
}

void add_einsum(MappingTable& table) {
  table.add("aten::einsum", einsum);
  table.add("aten::_trilinear", trilinear);
  table.add("aten::tensordot", tensordot);
}

const MappingGroup kEinsum(add_einsum);

}  // namespace
}  // namespace lockstep::aten
