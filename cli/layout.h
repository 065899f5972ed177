#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Plain text in columns and lines.
namespace lockstep::cli {

using Row = std::vector<std::string>;

/// The rows, indented and in columns, with control characters spelled out. `alignment` has an `r` for each
/// column that is set to the right.
std::string table(const std::vector<Row>& rows, std::string_view alignment = {});

/// A blank line, the title and the body; nothing where the body is empty.
std::string section(std::string_view title, const std::string& body);

/// The words in lines of at most 100 columns, each line starting with `indent`.
std::string wrapped(const std::vector<std::string>& words, std::string_view indent);

/// "97.7 MiB"
std::string byte_count(int64_t bytes);
/// "41.2 ms"
std::string duration(double seconds);

}  // namespace lockstep::cli
