#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "parity/engines/engine.h"

// What a recording calls the intermediates.
namespace lockstep {

/// The keys that may stand for an intermediate, the one that `record` gives it first: its name in the file, the path of
/// each module whose result it is, and "MODULE/OPERATOR". `next` is the one after it, or null.
std::vector<std::string> keys_of(const Intermediate& intermediate, const Intermediate* next);

/// Where a key would repeat, it goes on as "KEY#2".
std::string numbered_key(const std::string& key, int number);
std::string_view without_number(std::string_view key);

}  // namespace lockstep
