#pragma once

#include <charconv>
#include <limits>
#include <optional>

#include "cli/command.h"
#include "cli/invocation.h"

// Options that several commands share, and ways to make options. Each keeps a reference to where its value goes.
namespace lockstep::cli {

Option flag(std::string names, bool& target, std::string help);
Option text(std::string names, std::string value, std::string& target, std::string help);
Option texts(std::string names, std::string value, std::vector<std::string>& target, std::string help);
/// Takes any number of files of tensors, or folders of them.
Option tensor_files(std::string names, std::vector<std::string>& target, std::string help);
Option required(Option option);
Option needing(std::string other, Option option);

/// Throws bad input, saying what is expected, unless all of `text` is a finite number in the range.
template <typename T>
T parse_number(std::string_view text, T lowest, T highest = std::numeric_limits<T>::max()) {
  T number{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure == std::errc() && end == text.data() + text.size() && number >= lowest && number <= highest)
    return number;
  const char* kind = std::integral<T> ? "a whole number" : "a number";
  if (highest == std::numeric_limits<T>::max()) throw Error::bad_input("{} from {} up", kind, lowest);
  throw Error::bad_input("{} from {} to {}", kind, lowest, highest);
}

template <typename Target, typename T>
Option number(std::string names, std::string value, Target& target, T lowest, T highest, std::string help) {
  return {std::move(names), std::move(value), std::move(help),
          [&target, lowest, highest](const std::string& text) { target = parse_number<T>(text, lowest, highest); }};
}

Options operator+(Options first, const Options& second);

Options input_options(ModelOptions& model);
/// How a source model is read.
Options source_options(ModelOptions& model);
Options pretrained_options(PretrainedOptions& pretrained);
Options gradient_options(std::optional<GradientOptions>& gradients);
/// The same with --cotangents.
Options gradient_options(std::optional<GradientOptions>& gradients, std::string& cotangents);
/// How two sides are compared.
Options comparison_options(CheckedJob& job);

Options device_options(RuntimeOptions& runtime);
/// Those of the device, and all else that bears on a run.
Options runtime_options(RuntimeOptions& runtime);
Option threads_option(int& threads);
Option plugin_option(RuntimeOptions& runtime);

/// --json and --quiet.
Options output_options(OutputOptions& output);

}  // namespace lockstep::cli
