#include <algorithm>

#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::onnx {
namespace {

/// How often each of grams[count, length] occurs in each of rows[batch, tokens], its items `step` apart.
Value count_grams(Value rows, Value grams, int64_t length, int64_t step) {
  const Expr places = max_of(rows.size(1) - Expr(length - 1) * step, 0);
  Value matches;
  for (int64_t item = 0; item < length; ++item) {
    const Value tokens = ops::take(rows, ops::indices(rows.graph(), places) + item * step, {.axis = 1});
    const Value same = ops::equal(ops::unsqueezed(tokens, 2), ops::selected(grams, 1, item));
    matches = matches ? ops::logical_and(matches, same) : same;
  }
  return ops::sum(ops::to_dtype(matches, DType::F32), {.axes = {1}});
}

/// [batch, grams in the pool]. The pool lists the grams of length 1, then those of length 2, and so on.
Value count_pool(Call& call, Value rows) {
  constexpr int64_t kMostSkips = 1024;
  const std::vector<int64_t> pool = call.integers("pool_int64s");
  std::vector<int64_t> starts = call.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts.size() < 2 || starts.front() != 0 || !std::ranges::is_sorted(starts)) {
    throw Error::bad_input("the ngram_counts of TfIdfVectorizer do not fit its pool of {}",
                           count_of(std::ssize(pool), "item"));
  }
  const int64_t shortest = call.integer("min_gram_length");
  const int64_t longest = call.integer("max_gram_length");
  const int64_t skips = call.integer("max_skip_count");
  if (skips > kMostSkips)
    throw Error::unsupported("max_skip_count is {}, and at most {} is supported", skips, kMostSkips);

  const Value items = ops::vector_of(call.graph(), to_shape(pool));
  Values counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const int64_t count = (starts[length] - starts[length - 1]) / length;
    const Value grams = ops::reshaped(ops::narrowed(items, 0, starts[length - 1], count * length), {count, length});
    Value total = ops::filled(call.graph(), {rows.size(0), count}, 0, DType::F32);
    for (int64_t skip = 0; length >= shortest && length <= longest && skip <= (length == 1 ? 0 : skips); ++skip) {
      total = total + count_grams(rows, grams, length, skip + 1);
    }
    counts.push_back(total);
  }
  return ops::concatenated(counts, 1);
}

Value tf_idf(Call& call) {
  enum class Mode : uint8_t { Frequency, Presence, Weighted };
  Graph& graph = call.graph();
  const Value x = ops::to_dtype(input(call), DType::I64);
  require_rank(call, x, 1, 2);
  const Value rows = x.rank() == 1 ? ops::unsqueezed(x, 0) : x;
  const std::vector<int64_t> columns = call.integers("ngram_indexes");
  const Expr width = columns.empty() ? 0 : Expr(std::ranges::max(columns)) + 1;
  Value y = ops::put(ops::filled(graph, {rows.size(0), width}, 0, DType::F32), ops::vector_of(graph, to_shape(columns)),
                     count_pool(call, rows), {.axis = 1, .accumulate = true});

  const auto mode =
      choice<Mode>(call, "mode", {{"TF", Mode::Frequency}, {"IDF", Mode::Presence}, {"TFIDF", Mode::Weighted}});
  const std::vector<Expr> weights = call.numbers("weights");
  if (mode == Mode::Presence) y = ops::minimum(y, 1);
  if (mode != Mode::Frequency && !weights.empty()) y = y * ops::vector_of(graph, weights, DType::F32);
  return x.rank() == 1 ? ops::squeezed(y, 0) : y;
}

const MappingGroup kText([](MappingTable& table) { table.add("onnx::TfIdfVectorizer", tf_idf); });

}  // namespace
}  // namespace lockstep::onnx
