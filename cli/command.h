#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// The commands as plain data, from which come the parser, the help and the shell completion.
namespace lockstep::cli {

struct Option {
  /// "-o,--output". Without dashes, a positional argument.
  std::string names;
  /// The value as the help shows it: "FILE", "N", "native|onnxruntime". Empty for a flag.
  std::string value;
  std::string help;
  /// Takes each value in turn; a flag's is empty. Throws bad input with what the value should be.
  std::function<void(const std::string& value)> take;
  bool required = false;
  /// Otherwise the last value prevails.
  bool repeats = false;
  /// Another option, without which this one means nothing.
  std::string needs;
  /// Whether a word after its value is one more value, and not a positional argument. Without it, none is.
  std::function<bool(const std::string& word)> takes_further;

  bool is_positional() const { return !names.starts_with('-'); }
  bool takes_path() const { return value == "FILE" || value == "PATH..." || value == "DIR" || value == "LIB"; }
  std::string long_name() const { return names.substr(names.find(',') + 1); }
  /// The words that the value may be; none where it is free.
  std::vector<std::string> choices() const;
};
using Options = std::vector<Option>;

struct OptionGroup {
  std::string title;
  Options options;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<OptionGroup> groups;
  std::vector<std::string> examples;
  /// Called once the options have taken their values.
  std::function<void()> finish;
};

/// Parses the arguments with CLI11 and finishes the command that they name. Gives the text to print in its
/// place where they ask for help or the version. Throws bad input where they are wrong.
std::string dispatch(const std::vector<Command>& commands, int argc, const char* const* argv);

/// The script for "bash", "zsh" or "fish".
std::string completion_script(const std::vector<Command>& commands, const std::string& shell);

}  // namespace lockstep::cli
