#include "converter/walk/joined_type.h"

#include <algorithm>

#include "converter/walk/columns.h"
#include "converter/walk/markers.h"
#include "converter/walk/rows.h"
#include "mappings/python/builtins.h"
#include "ops/build.h"

namespace lockstep::walk {
namespace {

using ValueKind = SourceValue::Kind;
using Samples = std::vector<const Sample*>;

template <typename Test>
bool holds_for_all(const Samples& samples, const Test& test) {
  return std::all_of(samples.begin(), samples.end(), [&](const Sample* sample) { return test(*sample); });
}

Samples addresses_of(const std::vector<Sample>& samples) {
  Samples addresses;
  for (const Sample& sample : samples) addresses.push_back(&sample);
  return addresses;
}

Error misfit(const Samples& samples) {
  std::vector<std::string> texts;
  for (const Sample* sample : samples) texts.push_back(to_string(sample->copy));
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  return Error::unsupported(
      "the run decides whether a value is {}, but kinds, dtypes and ranks are fixed at conversion",
      join(texts, " or "));
}

/// `torch.empty(0)`, which models keep in the place of a cache that they have not filled yet.
bool is_blank(const SourceValue& value) {
  return value.is_tensor() && value.tensor()->type().rank() == 1 && value.tensor()->type().size(0).is(0);
}

bool is_blank_or_tensor(const SourceValue& value) { return is_either(value) && is_blank(as_either(value).when_false); }

/// The blank that samples of another rank have to make room for, or none. One is made room for only between calls and
/// after a branch on a flag from data, since elsewhere a guard on the sizes leaves a plain tensor.
SourceValue blank_among(const Samples& samples, const Snapshot& outside, const std::optional<Expr>& condition) {
  SourceValue blank;
  bool has_other_rank = false;
  for (const Sample* sample : samples) {
    if (is_blank_or_tensor(sample->copy)) return as_either(sample->copy).when_false;
    if (is_blank(sample->copy)) blank = sample->copy;
    has_other_rank |= sample->copy.is_tensor() && sample->copy.tensor()->type().rank() != 1;
  }
  const auto is_flag = [](const Expr& symbol) { return symbol.type() == Expr::Type::Bool; };
  const bool has_no_guard =
      outside.spans_calls() || (condition && std::ranges::any_of(symbols_in(*condition), is_flag));
  return has_no_guard && has_other_rank ? blank : SourceValue();
}

/// Whether a sample holds more than `absent`, which is none or a blank, and what it then holds.
std::pair<Expr, const Sample*> content_of(const Sample& sample, const SourceValue& absent) {
  const SourceValue& value = sample.copy;
  const auto is_absent = [&](const SourceValue& other) {
    if (absent.is_none()) return other.is_none();
    return is_blank(other) && other.tensor()->type().dtype == absent.tensor()->type().dtype;
  };
  if (is_maybe(value) && absent.is_none()) return {as_maybe(value).present, &sample.parts.at(1)};
  if (is_either(value) && is_absent(as_either(value).when_false))
    return {as_either(value).condition, &sample.parts.at(1)};
  return {!is_absent(value), is_absent(value) ? nullptr : &sample};
}

bool is_one_known_value(const Samples& samples, const Snapshot& outside) {
  const SourceValue& first = samples.front()->original;
  if (first.is_number() || first.kind() == ValueKind::Tuple) return false;
  if (first.kind() < ValueKind::Tensor) {
    return holds_for_all(samples, [&](const Sample& sample) { return same_value(sample.original, first); });
  }
  return outside.existed(first) &&
         holds_for_all(samples, [&](const Sample& sample) { return sample.original.identity() == first.identity(); });
}

/// Such an object is the same in all samples or an error, so its whole tree need not be copied.
bool is_outer_module(const SourceValue& value, const Snapshot& outside) {
  return value.kind() == ValueKind::Object && !value.object().path.empty() && outside.existed(value);
}

/// A string, or a choice among strings that can be made outside.
bool is_outer_text(const SourceValue& value, const Snapshot& outside) {
  if (!is_either(value)) return value.is_text();
  const auto [condition, when_true, when_false] = as_either(value);
  return outside.existed(condition) && is_outer_text(when_true, outside) && is_outer_text(when_false, outside);
}

std::optional<AxisOrder> common_order(const Samples& samples) {
  const AxisOrder order = samples.front()->original.tensor()->order();
  const auto has_it = [&](const Sample& sample) {
    const SourceTensor& x = *sample.original.tensor();
    if (!x.is_layout_known || !provably(x.layout_condition)) return false;
    if (x.is_plain() && std::ranges::is_sorted(order)) return true;
    return x.layout().offset.is(0) && provably(is_dense(x.type().shape, x.layout(), order));
  };
  return holds_for_all(samples, has_it) ? std::optional(order) : std::nullopt;
}

Value take_front(std::span<const Value>& tensors) {
  const Value front = tensors.front();
  tensors = tensors.subspan(1);
  return front;
}

}  // namespace

Sample::Sample(const SourceValue& value, const Snapshot& outside) : original(value), copy(value) {
  if (value.is_tensor()) copy = value.value();
  if (value.kind() <= ValueKind::Tensor || is_outer_module(value, outside)) return;
  SourceValues copies;
  for (const SourceValue& part : parts_of(value)) copies.push_back(parts.emplace_back(part, outside).copy);
  copy = with_parts(value, copies);
}

Sample Sample::column(size_t place) const {
  if (is_held_as_columns(copy)) return parts.front().parts.front().parts.at(place);
  Sample column = *this;
  column.original = column.copy = column_of(copy, place);
  for (size_t i = 0; i < parts.size(); ++i) column.parts[i] = parts[i].parts.at(place);
  return column;
}

struct JoinedType::Context {
  Graph& graph;
  const Snapshot& outside;
  std::optional<Expr> condition;
};

JoinedType::JoinedType(Graph& graph, std::vector<const Sample*> samples, const Snapshot& outside,
                       const std::optional<Expr>& condition)
    : JoinedType(samples, Context{graph, outside, condition}) {}

JoinedType::JoinedType(const Samples& all, const Context& context) : graph_(&context.graph) {
  Samples samples = all;
  std::erase_if(samples, [](const Sample* sample) { return sample == nullptr || is_unset(sample->copy); });
  // The condition picks between two samples, and says nothing once one is left out.
  const Context inner{context.graph, context.outside, samples.size() == 2 ? context.condition : std::nullopt};
  if (samples.empty() || is_one_known_value(samples, context.outside)) {
    value_ = samples.empty() ? unset() : samples.front()->original;
    return;
  }
  const SourceValue& first = samples.front()->copy;
  if (!holds_for_all(samples, [](const Sample& sample) { return !sample.copy.is_none() && !is_maybe(sample.copy); })) {
    join_optionals(samples, {}, inner);
  } else if (const SourceValue blank = blank_among(samples, context.outside, context.condition); !blank.is_none()) {
    join_optionals(samples, blank, inner);
  } else if (inner.condition && holds_for_all(samples, [&](const Sample& sample) {
               return is_outer_text(sample.copy, context.outside);
             })) {
    value_ = to_value(Either{*inner.condition, first, samples.back()->copy});
  } else if (!holds_for_all(samples, [&](const Sample& sample) { return sample.copy.kind() == first.kind(); })) {
    throw misfit(samples);
  } else if (first.is_number()) {
    join_numbers(samples, inner);
  } else if (first.is_tensor()) {
    join_tensors(samples, inner);
  } else if (first.kind() == ValueKind::List && !holds_for_all(samples, [&](const Sample& sample) {
               return !has_open_length(sample.copy) && sample.parts.size() == first.items().size();
             })) {
    join_rows(samples, inner);
  } else {
    join_containers(samples, inner);
  }
}

void JoinedType::join_optionals(const Samples& samples, const SourceValue& absent, const Context& context) {
  kind_ = Kind::Optional;
  value_ = absent;
  std::vector<Sample> flags;
  Samples contents;
  for (const Sample* sample : samples) {
    const auto [present, content] = content_of(*sample, absent);
    flags.emplace_back(present, context.outside);
    contents.push_back(content);
  }
  parts_ = {JoinedType(addresses_of(flags), context), JoinedType(contents, context)};
}

void JoinedType::join_numbers(const Samples& samples, const Context& context) {
  const Expr& first = samples.front()->copy.number();
  if (!holds_for_all(samples, [&](const Sample& sample) { return sample.copy.number().type() == first.type(); })) {
    throw misfit(samples);
  }
  if (holds_for_all(samples, [&](const Sample& sample) { return context.outside.existed(sample.copy.number()); })) {
    if (holds_for_all(samples, [&](const Sample& sample) { return identical(sample.copy.number(), first); })) {
      value_ = first;
      return;
    }
    if (context.condition) {
      value_ = choose(*context.condition, first, samples.back()->copy.number());
      return;
    }
  }
  kind_ = Kind::Number;
  dtype_ = exact_dtype_of(first);
}

void JoinedType::join_types(const TensorTypes& types, const Snapshot& outside) {
  dtype_ = types.front().dtype;
  for (int64_t axis = 0; axis < types.front().rank(); ++axis) {
    const Expr& size = types.front().size(axis);
    const auto has_it = [&](const TensorType& type) { return identical(type.size(axis), size); };
    const bool is_fixed = outside.existed(size) && std::all_of(types.begin(), types.end(), has_it);
    sizes_.push_back(is_fixed ? std::optional(size) : std::nullopt);
  }
}

void JoinedType::join_tensors(const Samples& samples, const Context& context) {
  kind_ = Kind::Tensor;
  TensorTypes types;
  for (const Sample* sample : samples) {
    const TensorType& type = types.emplace_back(sample->copy.tensor()->type());
    if (type.dtype != types.front().dtype || type.rank() != types.front().rank()) throw misfit(samples);
    const Expr taken = !context.condition ? true : types.size() == 1 ? *context.condition : !*context.condition;
    aliases_.emplace_back(sample->original.tensor()->storage(), taken);
    requires_grad_ |= sample->original.tensor()->requires_grad;
  }
  order_ = common_order(samples);
  join_types(types, context.outside);
  if (!context.condition || !context.condition->example()) return;
  Shape shape;
  for (int64_t axis = 0; axis < types[0].rank(); ++axis) {
    if (!context.outside.existed(types[0].size(axis)) || !context.outside.existed(types[1].size(axis))) return;
    shape.push_back(choose(*context.condition, types[0].size(axis), types[1].size(axis)));
  }
  chosen_shape_ = shape;
}

void JoinedType::join_containers(const Samples& samples, const Context& context) {
  kind_ = Kind::Container;
  value_ = samples.front()->copy;
  const SourceValue keys = SourceValue::tuple(keys_of(value_));
  const auto fits = [&](const Sample& sample) {
    if (!same_value(SourceValue::tuple(keys_of(sample.copy)), keys)) return false;
    if (value_.kind() != ValueKind::Object) return true;
    return sample.copy.object().class_name == value_.object().class_name &&
           !is_outer_module(sample.original, context.outside);
  };
  if (value_.kind() < ValueKind::List || !holds_for_all(samples, fits)) throw misfit(samples);
  for (size_t i = 0; i < keys.items().size(); ++i) {
    Samples column;
    for (const Sample* sample : samples) column.push_back(&sample->parts[i]);
    parts_.push_back(JoinedType(column, context));
  }
}

void JoinedType::join_rows(const Samples& samples, const Context& context) {
  for (const Sample* sample : samples) {
    if (has_columns(sample->copy)) return join_columns(samples, count_columns(sample->copy), context);
  }
  kind_ = Kind::Rows;
  TensorTypes types;
  std::vector<int64_t> ragged;
  for (const Sample* sample : samples) {
    if (is_rows(sample->copy)) {
      const Rows rows = Rows::of(sample->copy);
      types.push_back(rows.item_type());
      of_numbers_ = rows.of_numbers;
      if (rows.ragged_axis) ragged.push_back(*rows.ragged_axis);
      aliases_.emplace_back(sample->parts.front().parts.front().original.tensor()->storage(), true);
      continue;
    }
    for (const Sample& item : sample->parts) {
      of_numbers_ = item.copy.is_number();
      if (!of_numbers_ && !item.copy.is_tensor()) {
        throw Error::unsupported("a list whose length depends on the run can hold tensors or numbers, not {}",
                                 item.copy);
      }
      types.push_back(of_numbers_ ? TensorType{exact_dtype_of(item.copy.number()), {}} : item.copy.tensor()->type());
      if (!of_numbers_) aliases_.emplace_back(item.original.tensor()->storage(), true);
    }
  }
  for (const TensorType& type : types) {
    if (type.dtype != types.front().dtype || type.rank() != types.front().rank()) throw misfit(samples);
  }
  join_types(types, context.outside);
  for (const int64_t axis : ragged) sizes_[axis].reset();
  if (std::count_if(sizes_.begin(), sizes_.end(), [](const auto& size) { return !size; }) > 1) {
    throw Error::unsupported("the tensors in a list whose length depends on the run differ along several axes");
  }
}

void JoinedType::join_columns(const Samples& samples, size_t count, const Context& context) {
  kind_ = Kind::Columns;
  const auto fits = [&](const Sample& sample) {
    return sample.parts.empty() || (has_columns(sample.copy) && count_columns(sample.copy) == count);
  };
  if (!holds_for_all(samples, fits)) throw misfit(samples);
  for (size_t place = 0; place < count; ++place) {
    std::vector<Sample> columns;
    for (const Sample* sample : samples) columns.push_back(sample->column(place));
    parts_.push_back(JoinedType(addresses_of(columns), context));
  }
}

std::optional<int64_t> JoinedType::ragged_axis() const {
  const auto varying = std::find_if(sizes_.begin(), sizes_.end(), [](const auto& size) { return !size; });
  return varying == sizes_.end() ? std::nullopt : std::optional(varying - sizes_.begin());
}

TensorType JoinedType::placeholder_type() const {
  TensorType type{dtype_, {}};
  for (const std::optional<Expr>& size : sizes_) type.shape.push_back(size.value_or(0));
  return type;
}

bool JoinedType::matches(const JoinedType& other) const {
  const auto same_size = [](const auto& a, const auto& b) { return a.has_value() == b.has_value(); };
  const auto same_part = [](const JoinedType& a, const JoinedType& b) { return a.matches(b); };
  return kind_ == other.kind_ && dtype_ == other.dtype_ && order_ == other.order_ &&
         is_unset(value_) == is_unset(other.value_) &&
         std::equal(sizes_.begin(), sizes_.end(), other.sizes_.begin(), other.sizes_.end(), same_size) &&
         std::equal(parts_.begin(), parts_.end(), other.parts_.begin(), other.parts_.end(), same_part);
}

void JoinedType::describe(const std::string& path, TensorTypes& types, std::vector<std::string>& paths) const {
  const auto under = [&](const std::string& step) { return path.empty() ? step : path + "." + step; };
  if (kind_ == Kind::Container) {
    const SourceValues keys = keys_of(value_);
    for (size_t i = 0; i < parts_.size(); ++i) parts_[i].describe(under(python_text(keys[i])), types, paths);
  } else if (kind_ == Kind::Columns) {
    for (size_t i = 0; i < parts_.size(); ++i) parts_[i].describe(under(to_string(i)), types, paths);
  } else if (kind_ == Kind::Optional) {
    parts_[0].describe(under("is_set"), types, paths);
    parts_[1].describe(path, types, paths);
  } else if (kind_ != Kind::Known) {
    TensorType type{dtype_, {}};
    if (kind_ == Kind::Rows && !ragged_axis()) type.shape.push_back(graph_->fresh_size("items"));
    for (const std::optional<Expr>& size : sizes_) type.shape.push_back(size ? *size : graph_->fresh_size("size"));
    types.push_back(type);
    paths.push_back(path);
    if (kind_ != Kind::Rows || !ragged_axis()) return;
    types.push_back({DType::I64, {graph_->fresh_size("items")}});
    paths.push_back(under("lengths"));
  }
}

void JoinedType::flatten(const Sample* sample, Values& tensors) const {
  if (sample != nullptr && is_unset(sample->copy)) sample = nullptr;
  switch (kind_) {
    case Kind::Known: return;
    case Kind::Number: tensors.push_back(ops::scalar(*graph_, sample ? sample->copy.number() : 0, dtype_)); return;
    case Kind::Tensor:
      tensors.push_back(sample ? sample->copy.value() : ops::filled(*graph_, placeholder_type().shape, 0, dtype_));
      return;
    case Kind::Container:
      for (size_t i = 0; i < parts_.size(); ++i) parts_[i].flatten(sample ? &sample->parts[i] : nullptr, tensors);
      return;
    case Kind::Optional:
      if (parts_[0].kind_ == Kind::Number) {
        tensors.push_back(number_as_tensor(*graph_, sample ? content_of(*sample, value_).first : false));
      }
      parts_[1].flatten(sample ? content_of(*sample, value_).second : nullptr, tensors);
      return;
    case Kind::Columns:
      for (size_t i = 0; i < parts_.size(); ++i) {
        const std::optional<Sample> column = sample ? std::optional(sample->column(i)) : std::nullopt;
        parts_[i].flatten(column ? &*column : nullptr, tensors);
      }
      return;
    case Kind::Rows: break;
  }
  Rows rows = Rows::empty(*graph_, placeholder_type(), ragged_axis(), of_numbers_);
  if (sample != nullptr && is_rows(sample->copy)) {
    rows = ragged_axis() ? Rows::of(sample->copy).ragged_along(*ragged_axis()) : Rows::of(sample->copy);
  } else if (sample != nullptr) {
    for (const SourceValue& item : sample->copy.items()) rows = rows.with(item);
  }
  tensors.push_back(rows.joined.value());
  if (rows.ragged_axis) tensors.push_back(rows.lengths.value());
}

SourceValue JoinedType::aliasing(Value value, const AxisOrder& order) const {
  const SourceValue tensor = std::make_shared<SourceTensor>(value, order);
  for (const auto& [storage, condition] : aliases_) tensor.tensor()->storage()->may_alias(*storage, condition);
  return tensor;
}

SourceValue JoinedType::rebuild(std::span<const Value>& tensors) const {
  if (kind_ == Kind::Known) return value_;
  if (kind_ == Kind::Number) return ops::read_number(take_front(tensors));
  if (kind_ == Kind::Tensor) {
    const Value value = take_front(tensors);
    const SourceValue tensor =
        aliasing(chosen_shape_ ? ops::reshaped(value, *chosen_shape_) : value, order_.value_or(AxisOrder()));
    tensor.tensor()->is_layout_known = order_.has_value();
    tensor.tensor()->requires_grad = requires_grad_;
    return tensor;
  }
  if (kind_ == Kind::Rows) {
    const SourceValue joined = aliasing(take_front(tensors));
    return Rows{joined, ragged_axis(), ragged_axis() ? take_front(tensors) : Value(), of_numbers_}.to_list();
  }
  SourceValues parts;
  for (const JoinedType& part : parts_) parts.push_back(part.rebuild(tensors));
  if (kind_ == Kind::Columns) return list_of_columns(parts);
  if (kind_ == Kind::Container) return with_parts(value_, parts);
  if (value_.is_none()) return to_value(Maybe{parts[0].number(), parts[1]});
  return to_value(Either{parts[0].number(), parts[1], ops::filled(*graph_, {0}, 0, value_.tensor()->type().dtype)});
}

}  // namespace lockstep::walk
