#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "core/text.h"

namespace lockstep {

enum class ExitCode { Done = 0, Mismatch = 1, BadInput = 2, Unsupported = 3, Inconclusive = 4, Internal = 5 };

/// The one exception type. Its message says what failed, with the actual values.
class Error : public std::exception {
 public:
  Error(ExitCode code, std::string message) : code_(code), message_(std::move(message)) {}

  /// The user's file, argument or tensor is at fault.
  template <typename... Arguments>
  static Error bad_input(std::string_view pattern, const Arguments&... arguments) {
    return {ExitCode::BadInput, format_text(pattern, arguments...)};
  }

  /// The inputs may be right, but break a condition that the conversion relies on.
  template <typename... Arguments>
  static Error broken_guard(std::string_view pattern, const Arguments&... arguments) {
    Error error = bad_input(pattern, arguments...);
    error.is_broken_guard_ = true;
    return error;
  }

  /// The model is valid, but Lockstep cannot convert or run it correctly.
  template <typename... Arguments>
  static Error unsupported(std::string_view pattern, const Arguments&... arguments) {
    return {ExitCode::Unsupported, format_text(pattern, arguments...)};
  }

  /// Lockstep itself or the machine is at fault.
  template <typename... Arguments>
  static Error internal(std::string_view pattern, const Arguments&... arguments) {
    return {ExitCode::Internal, format_text(pattern, arguments...)};
  }

  ExitCode code() const noexcept { return code_; }
  bool is_broken_guard() const noexcept { return is_broken_guard_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// Appends an indented line, such as what to do next.
  Error& add_line(std::string_view line);

  /// Appends the place in the user's model, unless an inner caller already has.
  Error& add_place(std::string_view place);

 private:
  ExitCode code_;
  std::string message_;
  bool has_place_ = false;
  bool is_broken_guard_ = false;
};

}  // namespace lockstep
