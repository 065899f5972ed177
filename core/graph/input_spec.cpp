#include "core/graph/input_spec.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "core/files/json_string.h"
#include "core/files/limits.h"
#include "core/files/tensor_file.h"

namespace lockstep {
namespace {

constexpr std::string_view kSpaces = " \t";
constexpr std::string_view kExamples =
    "An input looks like f32[1,3,224,224], x=f32[batch=2,8] or i64[1,16]:0..100; a plain argument like 20, 0.5, "
    "true, none or '\"text\"'.";

/// The example of each named size.
using Examples = std::map<std::string, int64_t, std::less<>>;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

/// Nothing unless all of `text` is a number.
template <typename T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  if (failure != std::errc()) throw Error::bad_input("the number {} is too large or too small", text);
  return number;
}

/// A spec taken apart, before any part is interpreted.
struct Parts {
  std::string_view name;
  /// The dtype, or all of a plain argument.
  std::string_view head;
  std::optional<std::vector<std::string_view>> sizes;
  std::string_view range;
};

std::vector<std::string_view> split_sizes(std::string_view text) {
  std::vector<std::string_view> sizes;
  if (trimmed(text).empty()) return sizes;
  for (size_t start = 0; start <= text.size();) {
    const size_t comma = std::min(text.size(), text.find(',', start));
    sizes.push_back(trimmed(text.substr(start, comma - start)));
    start = comma + 1;
  }
  return sizes;
}

/// Works from the right, since a name may hold any character.
Parts take_apart(std::string_view text) {
  text = trimmed(text);
  const size_t opening = text.ends_with('"') ? text.find('"') : text.rfind('[');
  const size_t equals = text.rfind('=', opening);
  Parts parts;
  if (equals != text.npos) {
    parts.name = trimmed(text.substr(0, equals));
    if (parts.name.empty()) throw Error::bad_input("a name is expected before the =");
    text = trimmed(text.substr(equals + 1));
  }
  const size_t open = text.ends_with('"') ? text.npos : text.find('[');
  parts.head = trimmed(text.substr(0, open));
  if (open == text.npos) return parts;
  const size_t close = text.find(']', open);
  if (close == text.npos) throw Error::bad_input("the closing bracket ] is missing");
  parts.sizes = split_sizes(text.substr(open + 1, close - open - 1));
  parts.range = trimmed(text.substr(close + 1));
  return parts;
}

int64_t parse_count(std::string_view text) {
  const std::optional<int64_t> count = parse_number<int64_t>(text);
  if (!count) throw Error::bad_input("a size is expected in place of '{}'", text);
  if (*count < 0) throw Error::bad_input("the size {} is negative; name a dynamic size, as in batch=2", text);
  return *count;
}

bool is_identifier(std::string_view text) {
  const auto is_part = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter > 127; };
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::all_of(text.begin(), text.end(), is_part);
}

std::string_view name_of_size(std::string_view size) { return trimmed(size.substr(0, size.find('='))); }

void collect_examples(const Parts& parts, Examples& examples) {
  if (!parts.sizes) return;
  for (const std::string_view size : *parts.sizes) {
    const size_t equals = size.find('=');
    if (equals == size.npos) continue;
    const std::string_view name = name_of_size(size);
    if (!is_identifier(name)) throw Error::bad_input("'{}' cannot name a size: use letters, digits and _", name);
    const int64_t example = parse_count(trimmed(size.substr(equals + 1)));
    const int64_t first = examples.emplace(name, example).first->second;
    if (first != example) throw Error::bad_input("the size {} is given as both {} and {}", name, first, example);
  }
}

Expr parse_size(std::string_view size, const Examples& examples) {
  const std::string_view name = name_of_size(size);
  if (!is_identifier(name)) return parse_count(size);
  const auto example = examples.find(name);
  if (example == examples.end()) throw Error::bad_input("the size {} needs an example, as in {}=2", name, name);
  return Expr::size_symbol(example->first, example->second);
}

ValueRange parse_range(std::string_view text, DType dtype) {
  const size_t dots = text.find("..");
  const bool shaped = text.starts_with(':') && dots != text.npos;
  const auto low = shaped ? parse_number<double>(trimmed(text.substr(1, dots - 1))) : std::nullopt;
  const auto high = shaped ? parse_number<double>(trimmed(text.substr(dots + 2))) : std::nullopt;
  if (!low || !high) throw Error::bad_input("a range such as :0..10 is expected in place of '{}'", text);
  if (!std::isfinite(*high - *low)) throw Error::bad_input("the range {}..{} is not finite", *low, *high);
  if (*low >= *high) throw Error::bad_input("the range {}..{} is empty; its upper end is excluded", *low, *high);

  bool fits = false;
  if (is_floating(real_dtype(dtype))) {
    fits = std::max(-*low, *high) <= float_limits(real_dtype(dtype)).largest;
  } else {
    if (*low != std::floor(*low) || *high != std::floor(*high)) {
      throw Error::bad_input("the range of {} needs whole numbers, not {}..{}", dtype, *low, *high);
    }
    const auto [lowest, largest] = integer_limits(dtype);
    fits = *low >= static_cast<double>(lowest) && *high <= static_cast<double>(largest) + 1;
  }
  if (!fits) throw Error::bad_input("the range {}..{} exceeds what {} holds", *low, *high, dtype);
  return {*low, *high};
}

void require_within_limits(const TensorType& type) {
  if (type.rank() > kMaxFileRank) {
    throw Error::bad_input("a rank of {} exceeds the limit of {}", type.rank(), kMaxFileRank);
  }
  auto bytes = static_cast<double>(size_of(type.dtype));
  for (const int64_t size : example_dims(type)) bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  if (bytes > static_cast<double>(kMaxInputBytes)) {
    throw Error::bad_input("it is too large: {} bytes exceed the limit of {}", bytes, kMaxInputBytes);
  }
}

TensorSpec parse_tensor(const Parts& parts, const Examples& examples) {
  if (parts.head.empty()) {
    throw Error::bad_input("a type is expected before the [; a list goes item by item, as sizes.0=2 and sizes.1=3");
  }
  const std::optional<DType> dtype = parse_dtype(parts.head);
  if (!dtype) throw Error::bad_input("{} is not a type; the types are {}", parts.head, join(kAllDTypes, " "));
  TensorSpec spec{.type = {.dtype = *dtype}};
  for (const std::string_view size : *parts.sizes) spec.type.shape.push_back(parse_size(size, examples));
  require_within_limits(spec.type);
  if (!parts.range.empty()) spec.range = parse_range(parts.range, *dtype);
  return spec;
}

PlainArgument parse_plain(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "none" || word == "null") return std::monostate();
  if (word == "true" || word == "false") return word == "true";
  if (const auto integer = parse_number<int64_t>(text)) return *integer;
  if (const auto real = parse_number<double>(text)) return *real;
  if (auto content = parse_json_string(text)) return *std::move(content);
  throw Error::bad_input("a tensor, a number or text in double quotes is expected");
}

std::string to_text(const PlainArgument& argument) {
  if (const auto* truth = std::get_if<bool>(&argument)) return to_string(*truth);
  if (const auto* integer = std::get_if<int64_t>(&argument)) return to_string(*integer);
  if (const auto* text = std::get_if<std::string>(&argument)) return json_string(*text);
  if (const auto* real = std::get_if<double>(&argument)) {
    const std::string digits = to_string(*real);
    return digits.find_first_not_of("-0123456789") == digits.npos ? digits + ".0" : digits;
  }
  return "none";
}

std::string to_text(const TensorSpec& spec) {
  std::vector<std::string> sizes;
  for (const Expr& size : spec.type.shape) {
    const std::optional<Expr> example = size.symbol_name() != nullptr ? size.example() : std::nullopt;
    sizes.push_back(example ? format_text("{}={}", size, *example) : to_string(size));
  }
  const std::string range = spec.range ? format_text(":{}..{}", spec.range->low, spec.range->high) : "";
  return format_text("{}{}{}", spec.type.dtype, sizes, range);
}

/// Runs `step` on each spec's parts, and names the spec in whatever it throws.
template <typename Step>
void for_each_spec(const std::vector<std::string>& texts, Step step) {
  for (const std::string& text : texts) {
    try {
      step(take_apart(text));
    } catch (const Error& error) {
      throw Error::bad_input("invalid input '{}': {}", text, error.what()).add_line(kExamples);
    }
  }
}

}  // namespace

InputSpecs parse_input_specs(const std::vector<std::string>& texts) {
  Examples examples;
  for_each_spec(texts, [&](const Parts& parts) { collect_examples(parts, examples); });

  InputSpecs specs;
  std::set<std::string_view> names;
  for_each_spec(texts, [&](const Parts& parts) {
    if (!parts.name.empty() && !names.insert(parts.name).second) {
      throw Error::bad_input("{} is given twice", parts.name);
    }
    InputSpec& spec = specs.emplace_back(InputSpec{.name = std::string(parts.name)});
    if (parts.sizes) {
      spec.value = parse_tensor(parts, examples);
    } else {
      spec.value = parse_plain(parts.head);
    }
  });
  return specs;
}

std::string to_string(const InputSpec& spec) {
  const std::string value = spec.tensor() != nullptr ? to_text(*spec.tensor()) : to_text(*spec.plain());
  return spec.name.empty() ? value : spec.name + "=" + value;
}

Dims example_dims(const TensorType& type) {
  Dims dims;
  for (const Expr& size : type.shape) {
    const std::optional<Expr> example = size.example();
    if (!example) throw Error::bad_input("the size {} of {} has no example; give one with --input", size, type);
    dims.push_back(example->integer());
  }
  return dims;
}

InputSpecs specs_of(const NamedTensors& tensors) {
  // Keys are positions only in an unbroken run from 0. Any other number is an exporter's name for an input.
  std::map<size_t, const NamedTensor*> numbered;
  for (const NamedTensor& item : tensors) {
    if (const auto position = position_of_key(item.name)) numbered.emplace(*position, &item);
  }
  InputSpecs specs;
  std::set<const NamedTensor*> placed;
  for (const auto& [position, item] : numbered) {
    if (position != specs.size()) break;
    specs.push_back({.value = TensorSpec{type_of(item->tensor)}});
    placed.insert(item);
  }
  for (const NamedTensor& item : tensors) {
    if (!placed.contains(&item)) specs.push_back({.name = item.name, .value = TensorSpec{type_of(item.tensor)}});
  }
  return specs;
}

}  // namespace lockstep
