#pragma once

#include <string>

namespace lockstep {

/// While one lives, no `OutputFile` replaces a file that the process has read since. That covers the files that only a
/// job's work reveals, on either side: a model's external data, or the parts of a repro.
class SourceGuard {
 public:
  SourceGuard();
  SourceGuard(const SourceGuard&) = delete;
  SourceGuard& operator=(const SourceGuard&) = delete;
  ~SourceGuard();

  /// Does nothing where there is no guard.
  static void note_read(const std::string& path);
  /// Throws bad input where `output` is one of the files that were noted, under whatever name.
  static void require_unread(const std::string& output);
};

/// Throws bad input where the two paths lead to one file.
void require_distinct(const std::string& output, const std::string& source);

}  // namespace lockstep
