#include <algorithm>
#include <cctype>

#include "mappings/python/builtins.h"

namespace lockstep {
namespace {

constexpr std::string_view kWhitespace = " \n\t\f\v\r";

const std::string& text_at(Call& call, size_t position = 0) { return call.argument_at(position).text(); }

/// Fills each `{}`, or for `%` each conversion, with the next argument.
std::string interpolate(Call& call, bool percent) {
  const std::string& pattern = text_at(call);
  std::string text;
  size_t next = 1;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view pair = std::string_view(pattern).substr(i, 2);
    const bool is_field = percent ? pair.size() == 2 && pair[0] == '%' && pair != "%%" : pair == "{}";
    text += is_field && next < call.arguments().size() ? python_text(call.argument_at(next++)) : pattern.substr(i, 1);
    if (is_field || (percent && pair == "%%")) ++i;
  }
  while (next < call.arguments().size()) call.argument_at(next++);
  return text;
}

Mapping with_case(int (*convert)(int)) {
  return [convert](Call& call) {
    std::string text = text_at(call);
    for (char& character : text) character = static_cast<char>(convert(static_cast<unsigned char>(character)));
    return text;
  };
}

Mapping stripping(bool front, bool back) {
  return [=](Call& call) {
    std::string text = text_at(call);
    if (back) text.erase(text.find_last_not_of(text_at(call, 1)) + 1);
    if (front) text.erase(0, text.find_first_not_of(text_at(call, 1)));
    return text;
  };
}

SourceValue split(Call& call) {
  const std::string& text = text_at(call);
  const bool on_spaces = call.argument_at(1).is_none();
  if (!on_spaces && text_at(call, 1).empty()) throw Error::bad_input("cannot split at an empty separator");
  SourceValues parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t found = on_spaces ? text.find_first_of(kWhitespace, start) : text.find(text_at(call, 1), start);
    const size_t end = std::min(found, text.size());
    if (!on_spaces || end > start) parts.emplace_back(text.substr(start, end - start));
    start = end + (on_spaces ? 1 : text_at(call, 1).size());
  }
  return SourceValue::list(parts);
}

std::string replace(Call& call) {
  std::string text = text_at(call);
  const std::string& old = text_at(call, 1);
  const std::string& replacement = text_at(call, 2);
  if (old.empty()) throw Error::unsupported("replacing the empty string is not supported");
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size())) {
    text.replace(at, old.size(), replacement);
  }
  return text;
}

int64_t find(Call& call) {
  const int64_t size = std::ssize(text_at(call));
  const int64_t start = fixed_integer(call, 2);
  const int64_t end = fixed_integer(call, 3);
  // Unlike Python's, TorchScript's end of -1 is the text's own end.
  const std::string_view text =
      std::string_view(text_at(call)).substr(0, end < 0 ? std::max<int64_t>(size + end + 1, 0) : end);
  return static_cast<int64_t>(text.find(text_at(call, 1), start < 0 ? std::max<int64_t>(size + start, 0) : start));
}

std::string join_texts(Call& call) {
  std::vector<std::string> parts;
  for (const SourceValue& item : call.argument_at(1).items()) parts.push_back(item.text());
  return join(parts, text_at(call));
}

}  // namespace

// Arguments such as `start` and `max` are left unread, so the walk refuses any but their defaults.
void add_text_builtins(MappingTable& table) {
  table.add("aten::str", [](Call& call) { return python_text(call.argument_at(0)); });
  table.add("aten::format", [](Call& call) { return interpolate(call, false); });
  table.add("aten::percentFormat", [](Call& call) { return interpolate(call, true); });
  table.add("aten::lower", with_case([](int character) { return std::tolower(character); }));
  table.add("aten::upper", with_case([](int character) { return std::toupper(character); }));
  table.add("aten::strip", stripping(true, true));
  table.add("aten::lstrip", stripping(true, false));
  table.add("aten::rstrip", stripping(false, true));
  table.add("aten::startswith", [](Call& call) { return text_at(call).starts_with(text_at(call, 1)); });
  table.add("aten::endswith", [](Call& call) { return text_at(call).ends_with(text_at(call, 1)); });
  table.add("aten::find", find);
  table.add("aten::split", split);
  table.add("aten::replace", replace);
  table.add("aten::join", join_texts);
}

}  // namespace lockstep
