#include "parity/report/markup.h"

#include <algorithm>

#include "core/text.h"

namespace lockstep {

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    // XML has no way to write most control characters, not even as references.
    const std::string line = printable(text.substr(start, end - start));
    for (size_t i = 0; i < line.size(); ++i) {
      if (line.compare(i, 3, "\xEF\xBF\xBE") == 0 || line.compare(i, 3, "\xEF\xBF\xBF") == 0) {
        // Nor U+FFFE and U+FFFF.
        escaped += "&#xFFFD;";
        i += 2;
      } else if (std::string_view("&<>\"'").find(line[i]) != std::string_view::npos) {
        escaped += format_text("&#{};", static_cast<int>(line[i]));
      } else {
        escaped += line[i];
      }
    }
    if (end < text.size()) escaped += '\n';
    start = end + 1;
  }
  return escaped;
}

}  // namespace lockstep
