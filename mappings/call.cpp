#include "mappings/call.h"

#include <algorithm>

#include "mappings/elements.h"
#include "mappings/promotion.h"
#include "mappings/source_tensor.h"
#include "mappings/table.h"
#include "ops/build.h"

namespace lockstep {
namespace {

using ElementReader = std::vector<Expr> (*)(Value);

void append_numbers(std::vector<Expr>& numbers, const SourceValue& value, ElementReader elements) {
  if (value.is_sequence()) {
    for (const SourceValue& item : value.items()) append_numbers(numbers, item, elements);
  } else if (value.is_tensor()) {
    for (const Expr& element : elements(value.value())) numbers.push_back(element);
  } else if (value.kind() == SourceValue::Kind::Complex) {
    throw Error::unsupported("the complex number {} is not supported here", value);
  } else if (!value.is_none()) {
    numbers.push_back(value.number());
  }
}

std::vector<Expr> numbers_in(const SourceValue& value, int64_t count, ElementReader elements) {
  std::vector<Expr> numbers;
  append_numbers(numbers, value, elements);
  if (count >= 0 && numbers.size() == 1) return std::vector<Expr>(count, numbers.front());
  return numbers;
}

const Mapping& mapping_of(std::string_view op, std::string_view overload) {
  const Mapping* mapping = mapping_table().find(op, overload);
  if (mapping == nullptr) throw Error::unsupported("it is built on {}, which has no mapping", op);
  return *mapping;
}

}  // namespace

Call::Call(Graph& graph, std::string op, std::vector<Argument> arguments, Details details)
    : graph_(graph), op_(std::move(op)), arguments_(std::move(arguments)), details_(std::move(details)) {}

const Call::Argument* Call::find(std::string_view name) const {
  const auto found = std::find_if(arguments_.begin(), arguments_.end(),
                                  [&](const Argument& argument) { return argument.name == name; });
  return found == arguments_.end() ? nullptr : &*found;
}

bool Call::declares(std::string_view name) const { return find(name) != nullptr; }
bool Call::has(std::string_view name) const { return declares(name) && !find(name)->value.is_none(); }
bool Call::is_tensor(std::string_view name) const { return declares(name) && find(name)->value.is_tensor(); }
bool Call::is_number(std::string_view name) const { return declares(name) && find(name)->value.is_number(); }
bool Call::is_list(std::string_view name) const { return declares(name) && find(name)->value.is_sequence(); }

const SourceValue& Call::argument(std::string_view name) {
  static const SourceValue kNone;
  waive(name);
  return declares(name) ? find(name)->value : kNone;
}

const SourceValue& Call::argument_at(size_t position) {
  if (position >= arguments_.size()) throw Error::unsupported("this form of {} is not supported", op_);
  arguments_[position].settled = true;
  return arguments_[position].value;
}

const SourceValue& Call::required(std::string_view name) {
  if (!declares(name)) throw Error::unsupported("this form of {}, without `{}`, is not supported", op_, name);
  if (!has(name)) throw Error::bad_input("{} needs `{}`, which is None here", op_, name);
  return argument(name);
}

Value Call::tensor(std::string_view name) {
  const SourceValue& value = required(name);
  if (value.kind() == SourceValue::Kind::Complex) return value_as(graph_, value, DType::C128);
  if (!value.is_number()) return value.value();
  const DType dtype = default_dtype_of(value.number());
  return value_as(graph_, value, dtype == DType::F32 ? DType::F64 : dtype);
}

Value Call::optional_tensor(std::string_view name) { return has(name) ? tensor(name) : Value(); }

Value Call::tensor_as(std::string_view name, DType dtype) { return value_as(graph_, argument(name), dtype); }

Values Call::tensors(std::string_view name) { return has(name) ? argument(name).values() : Values(); }

DType Call::result_type(Names names) const {
  SourceValues operands;
  for (const std::string_view name : names) {
    if (declares(name)) operands.push_back(find(name)->value);
  }
  return lockstep::result_type(operands);
}

Values Call::promoted(Names names) {
  const DType dtype = result_type(names);
  Values values;
  for (const std::string_view name : names) values.push_back(tensor_as(name, dtype));
  return values;
}

Expr Call::number(std::string_view name) {
  const std::vector<Expr> found = numbers_in(required(name), -1, elements_of);
  if (found.size() != 1) throw Error::bad_input("`{}` of {} must be one number, not {}", name, op_, argument(name));
  return found.front();
}

std::optional<Expr> Call::optional_number(std::string_view name) {
  return has(name) ? std::optional(number(name)) : std::nullopt;
}

std::vector<Expr> Call::numbers(std::string_view name, int64_t count) {
  return numbers_in(argument(name), count, elements_of);
}

Shape Call::sizes(std::string_view name, int64_t count) { return numbers_in(argument(name), count, sizes_of); }

Expr Call::fixed(const Expr& number, std::string_view name) const {
  if (number.is_constant()) return number;
  const std::optional<Expr> example = number.example();
  if (!example) throw Error::unsupported("`{}` must be known at conversion, but here it depends on data", name);
  ops::decide(graph_, eq(number, *example), format_text("`{}` of {} is fixed at conversion", name, op_));
  return *example;
}

bool Call::flag(std::string_view name) { return fixed(to_bool(number(name)), name).truth(); }
int64_t Call::integer(std::string_view name) { return fixed(to_int(number(name)), name).integer(); }
double Call::real(std::string_view name) { return to_real(fixed(number(name), name)).real(); }

std::optional<bool> Call::optional_flag(std::string_view name) {
  return has(name) ? std::optional(flag(name)) : std::nullopt;
}

std::optional<int64_t> Call::optional_integer(std::string_view name) {
  return has(name) ? std::optional(integer(name)) : std::nullopt;
}

std::optional<double> Call::optional_real(std::string_view name) {
  return has(name) ? std::optional(real(name)) : std::nullopt;
}

std::vector<int64_t> Call::integers(std::string_view name, int64_t count) {
  std::vector<int64_t> integers;
  for (const Expr& number : numbers(name, count)) integers.push_back(fixed(to_int(number), name).integer());
  return integers;
}

std::vector<double> Call::reals(std::string_view name, int64_t count) {
  std::vector<double> reals;
  for (const Expr& number : numbers(name, count)) reals.push_back(to_real(fixed(number, name)).real());
  return reals;
}

int64_t Call::axis(std::string_view name, int64_t rank) {
  return normalize_axis(integer(name), std::max<int64_t>(rank, 1));
}

DType Call::dtype(std::string_view name) { return dtype_from_torch(integer(name)); }

std::optional<DType> Call::optional_dtype(std::string_view name) {
  return has(name) ? std::optional(dtype(name)) : std::nullopt;
}

std::string Call::text(std::string_view name) { return required(name).text(); }

std::optional<std::string> Call::optional_text(std::string_view name) {
  return has(name) ? std::optional(text(name)) : std::nullopt;
}

std::vector<std::string> Call::texts(std::string_view name) {
  std::vector<std::string> texts;
  if (!has(name)) return texts;
  for (const SourceValue& item : argument(name).items()) texts.push_back(item.text());
  return texts;
}

void Call::waive(std::string_view name) {
  for (Argument& argument : arguments_) argument.settled |= argument.name == name;
}

void Call::waive(Names names) {
  for (const std::string_view name : names) waive(name);
}

void Call::write(std::string_view name, Value value) { required(name).tensor()->write(value); }

SourceValue Call::invoke(std::string_view op, std::vector<std::pair<std::string, SourceValue>> arguments) const {
  const size_t dot = op.find('.', op.find("::"));
  const std::string overload(dot == std::string_view::npos ? "" : op.substr(dot + 1));
  std::vector<Argument> named;
  for (auto& [name, value] : arguments) named.push_back({std::move(name), std::move(value), true});
  Call inner(graph_, std::string(op.substr(0, dot)), std::move(named), {.overload = overload, .opset = opset()});
  return mapping_of(inner.op(), overload)(inner);
}

SourceValue Call::forward_to(std::string_view op) { return mapping_of(op, overload())(*this); }

SourceValues Call::walk_block(size_t index, const SourceValues& arguments) const {
  if (!details_.walk_block) throw Error::bad_input("{} needs a subgraph, and has none", op_);
  return details_.walk_block(index, arguments);
}

void Call::require_all_settled() const {
  for (const Argument& argument : arguments_) {
    if (argument.settled || argument.value.is_none()) continue;
    throw Error::unsupported("its argument {}={} is not supported", argument.name, argument.value);
  }
}

}  // namespace lockstep
