#include "parity/engines/recorded/keys.h"

namespace lockstep {

std::vector<std::string> keys_of(const Intermediate& intermediate, const Intermediate* next) {
  const Origin& origin = intermediate.origin;
  std::vector<std::string> keys;
  if (!intermediate.name.empty()) keys.push_back(intermediate.name);
  for (std::string module = origin.module; !module.empty();) {
    if (next != nullptr && (next->origin.module + ".").starts_with(module + ".")) break;
    keys.push_back(module);
    const size_t dot = module.rfind('.');
    module.resize(dot == std::string::npos ? 0 : dot);
  }
  keys.push_back(origin.module.empty() ? origin.op : origin.module + "/" + origin.op);
  return keys;
}

std::string numbered_key(const std::string& key, int number) {
  return number == 1 ? key : format_text("{}#{}", key, number);
}

std::string_view without_number(std::string_view key) {
  const size_t mark = key.find_last_not_of("0123456789");
  return mark != std::string_view::npos && key[mark] == '#' ? key.substr(0, mark) : key;
}

}  // namespace lockstep
