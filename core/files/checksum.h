#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// XXH64 with seed 0, as the 16 hexadecimal digits that `xxhsum -H1` prints. It detects damage, not forgery.
std::string checksum_of(std::string_view bytes);

/// The checksum of each part, on several threads where they are large.
std::vector<std::string> checksums_of(const std::vector<std::string_view>& parts);

}  // namespace lockstep
