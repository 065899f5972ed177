#include "parity/trials/integer_inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

/// Tables that differ in every row differ by rounding, or in a way that any row shows.
constexpr size_t kMostDifferingRows = 64;
constexpr int64_t kFewElements = 8;
constexpr int64_t kLargerValue = 3;

std::vector<std::vector<Lookup>> lookups_by_input(const Side& side, size_t count) {
  std::vector<std::vector<Lookup>> lookups(count);
  if (!side.subject().graph) return lookups;
  for (Lookup& lookup : lookups_in(*side.subject().graph))
    lookups[side.positions[lookup.index.input]].push_back(std::move(lookup));
  return lookups;
}

std::optional<ValueRange> range_of(const Tensor& example) {
  if (!example || !is_integer(example.dtype()) || example.count() == 0) return std::nullopt;
  const auto [least, largest] = std::ranges::minmax(example.reals());
  return ValueRange{std::min(least, 0.0), std::max(largest, 1.0) + 1};
}

Tensor row_of(const Tensor& table, int64_t row) {
  const int64_t width = table.count() / table.dim(0);
  return {table.dtype(), {width}, table.data() + (row * width * size_of(table.dtype()))};
}

/// The ids whose rows differ, each with how much.
void add_differing_rows(const Lookup& own, const Tensor& other, std::vector<std::pair<double, int64_t>>& rows) {
  for (int64_t row = 0; row < own.table.dim(0); ++row) {
    if (same_bytes(row_of(own.table, row), row_of(other, row))) continue;
    rows.emplace_back(-distance(row_of(own.table, row), row_of(other, row)).max, row - own.index.least_offset);
  }
}

}  // namespace

IntegerInputs::IntegerInputs(const Sides& sides) : sides_(sides), inputs_(sides.reference.subject().inputs.size()) {
  const Subject& reference = sides.reference.subject();
  const auto own = lookups_by_input(sides.reference, inputs_.size());
  const auto others = lookups_by_input(sides.other, inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i].lookups = own[i].empty() ? others[i] : own[i];
    inputs_[i].example = range_of(find_tensor(reference.example, reference.inputs[i].name));
    list_rows(i, own[i].empty() ? own[i] : others[i]);
  }
  for (const Side* side : sides.with_graphs()) {
    for (const size_t flag : inputs_that_are_flags(*side->subject().graph))
      inputs_[side->positions[flag]].is_flag = true;
  }
}

void IntegerInputs::list_rows(size_t position, const std::vector<Lookup>& others) {
  Input& input = inputs_[position];
  std::optional<ValueRange> range = range_of_tables(input, {});
  if (!range ||
      std::ranges::none_of(input.lookups, [](const Lookup& lookup) { return static_cast<bool>(lookup.table); }))
    return;
  if (const std::optional<ValueRange>& given = sides_.reference.subject().inputs[position].range)
    range = {std::max(range->low, std::ceil(given->low)), std::min(range->high, std::ceil(given->high))};
  input.first = static_cast<int64_t>(range->low);
  input.is_read.resize(static_cast<size_t>(std::max(range->high - range->low, 0.0)));
  if (sides_.is_one_model) return;

  std::vector<std::pair<double, int64_t>> differing;
  std::vector<Lookup> unpaired = others;
  bool are_compared = true;
  for (const Lookup& lookup : input.lookups) {
    if (!lookup.table) continue;
    const auto like = std::ranges::find_if(
        unpaired, [&](const Lookup& other) { return other.table && other.table.dims() == lookup.table.dims(); });
    are_compared = are_compared && like != unpaired.end();
    if (like == unpaired.end()) continue;
    add_differing_rows(lookup, like->table, differing);
    unpaired.erase(like);
  }
  std::ranges::sort(differing);
  for (const auto& [size, id] : differing) {
    if (id >= input.first && id < input.first + std::ssize(input.is_read) && input.in_doubt.size() < kMostDifferingRows)
      input.in_doubt.push_back(id);
  }
  if (are_compared) return;
  const size_t known = input.in_doubt.size();
  input.in_doubt.resize(known + input.is_read.size());
  std::iota(input.in_doubt.begin() + static_cast<int64_t>(known), input.in_doubt.end(), input.first);
  // A budget that ends the sweep early should leave no stretch of the table out.
  std::mt19937_64 engine(position);
  for (size_t i = input.in_doubt.size(); i > known + 1; --i)
    std::swap(input.in_doubt[i - 1], input.in_doubt[known + (engine() % (i - known))]);
}

void IntegerInputs::set_example(const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].example = range_of(inputs[i]);
}

std::optional<ValueRange> IntegerInputs::range_of_tables(const Input& input, const Bindings& bindings) const {
  std::optional<ValueRange> range;
  for (const Lookup& lookup : input.lookups) {
    const Expr size = bindings.substitute(lookup.size);
    if (!size.is_constant()) continue;
    const ValueRange own{static_cast<double>(std::max<int64_t>(-lookup.index.least_offset, 0)),
                         static_cast<double>(size.integer() - lookup.index.largest_offset)};
    range = range ? ValueRange{std::max(range->low, own.low), std::min(range->high, own.high)} : own;
  }
  return range && range->low < range->high ? range : std::nullopt;
}

std::vector<std::optional<ValueRange>> IntegerInputs::ranges(const SizeChoice& sizes, Basis basis) const {
  const Bindings bindings = to_bindings(sizes);
  std::vector<std::optional<ValueRange>> ranges;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const ModelInput& declared = sides_.reference.subject().inputs[i];
    std::optional<ValueRange>& range = ranges.emplace_back(declared.range);
    if (range || basis == Basis::Bits) continue;
    if (basis == Basis::Tables) range = range_of_tables(inputs_[i], bindings);
    if (!range) range = inputs_[i].example;
    if (range)
      range->high = std::min(range->high, static_cast<double>(integer_limits(declared.type.dtype).largest) + 1);
  }
  return ranges;
}

std::vector<std::optional<ValueRange>> IntegerInputs::wider_ranges(const SizeChoice& sizes, Basis basis) const {
  // Without both graphs nothing tells a number from a flag, on which two sound models may differ beyond 1.
  if (!sides_.reference.subject().graph || !sides_.other.subject().graph) return {};
  std::vector<std::optional<ValueRange>> wider = ranges(sizes, basis);
  bool is_wider = false;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const DType dtype = sides_.reference.subject().inputs[i].type.dtype;
    const bool is_beyond_bits =
        wider[i] && (sides_.reference.subject().inputs[i].range || wider[i]->high - wider[i]->low > 2);
    if (is_beyond_bits || !is_integer(dtype) || inputs_[i].is_flag || !inputs_[i].lookups.empty()) continue;
    // Bytes are pixels as a rule, and any other integer may be a count of rounds.
    wider[i] = {0, dtype == DType::U8 ? 256.0 : 8.0};
    is_wider = true;
  }
  return is_wider ? wider : std::vector<std::optional<ValueRange>>();
}

std::vector<int64_t> IntegerInputs::untried_values(size_t position, const SizeChoice& sizes) const {
  const Input& input = inputs_[position];
  const ModelInput& declared = sides_.reference.subject().inputs[position];
  const std::optional<ValueRange> range = declared.range ? declared.range : range_of_tables(input, to_bindings(sizes));
  std::vector<int64_t> values = {0, 1};
  if (is_integer(declared.type.dtype) && !input.is_flag) values.push_back(kLargerValue);
  std::erase_if(values, [&](int64_t value) {
    const auto real = static_cast<double>(value);
    return input.tried.contains(value) || (range && (real < range->low || real >= range->high));
  });
  // One that has been both small and large has shown what it does.
  const bool has_varied = input.tried.size() > 1 && (input.tried.contains(kLargerValue) || input.is_flag);
  return input.tried.empty() || has_varied ? std::vector<int64_t>() : values;
}

std::optional<std::vector<Tensor>> IntegerInputs::without_padding(std::vector<Tensor> inputs) const {
  bool has_changed = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& mask = inputs[i];
    if (is_inexact(mask.dtype()) || !inputs_[i].lookups.empty()) continue;
    const std::vector<int64_t> values = mask.integers();
    const int64_t ones = std::ranges::count(values, 1);
    const int64_t zeros = std::ranges::count(values, 0);
    if (ones == 0 || zeros == 0 || ones + zeros < mask.count()) continue;
    const int64_t kept = mask.dtype() != DType::Bool || ones >= zeros ? 1 : 0;
    mask = Tensor::from_integers(mask.dtype(), mask.dims(), std::vector(mask.count(), kept));
    has_changed = true;
  }
  return has_changed ? std::optional(std::move(inputs)) : std::nullopt;
}

void IntegerInputs::note(const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Input& input = inputs_[i];
    if (!is_inexact(inputs[i].dtype()) && inputs[i].count() <= kFewElements) {
      for (const int64_t value : inputs[i].integers()) input.tried.insert(std::clamp<int64_t>(value, -1, kLargerValue));
    }
    if (input.is_read.empty()) continue;
    for (const int64_t id : inputs[i].integers()) {
      if (id >= input.first && id - input.first < std::ssize(input.is_read)) input.is_read[id - input.first] = true;
    }
  }
}

void IntegerInputs::plant_rows(std::vector<Tensor>& inputs, double share) const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    if (input.is_read.empty()) continue;
    std::vector<int64_t> ids = inputs[i].integers();
    const auto room = static_cast<size_t>(std::ceil(share * static_cast<double>(ids.size())));
    size_t next = 0;
    const auto plant = [&](int64_t id) {
      if (next < room && !input.is_read[id - input.first]) ids[next++] = id;
    };
    std::ranges::for_each(input.in_doubt, plant);
    plant(input.first + std::ssize(input.is_read) - 1);
    plant(input.first);
    inputs[i] = Tensor::from_integers(inputs[i].dtype(), inputs[i].dims(), ids);
  }
}

bool IntegerInputs::has_rows_in_doubt() const {
  return std::ranges::any_of(inputs_, [](const Input& input) {
    return std::ranges::any_of(input.in_doubt, [&](int64_t id) { return !input.is_read[id - input.first]; });
  });
}

std::vector<Coverage::Table> IntegerInputs::coverage() const {
  std::vector<Coverage::Table> tables;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::vector<bool>& is_read = inputs_[i].is_read;
    if (!is_read.empty())
      tables.push_back({sides_.reference.subject().inputs[i].name, std::ssize(is_read),
                        std::count(is_read.begin(), is_read.end(), true)});
  }
  return tables;
}

}  // namespace lockstep::parity
