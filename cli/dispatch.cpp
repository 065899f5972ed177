#include <CLI/CLI.hpp>
#include <algorithm>

#include "app/about.h"
#include "cli/command.h"
#include "core/error.h"

namespace lockstep::cli {
namespace {

constexpr const char* kDescription =
    "Converts a PyTorch or ONNX model to native ops, and shows that the result computes the same thing.";

constexpr const char* kFooter = R"(Examples:
  lockstep convert net.pt --input 'f32[batch=2,3,224,224]'
  lockstep run net.lks --inputs image.npy -o result.safetensors
  lockstep convert --help

Exit codes:
  0  done                  3  unsupported operators
  1  mismatch              4  inconclusive
  2  bad argument or file  5  internal fault, time-out or out of memory
)";

void take_value(const Option& option, const std::string& value) {
  const std::vector<std::string> choices = option.choices();
  try {
    if (!choices.empty() && std::find(choices.begin(), choices.end(), value) == choices.end()) {
      throw Error::bad_input("{}", join(choices, " or "));
    }
    if (value.empty()) throw Error::bad_input("a value");
    option.take(value);
  } catch (const Error& expected) {
    throw Error::bad_input("{} takes {}, not '{}'", option.long_name(), expected.what(), value);
  }
}

CLI::Option* add_option(CLI::App& parser, const Option& option) {
  if (option.value.empty()) return parser.add_flag_callback(option.names, [&] { option.take({}); }, option.help);
  const CLI::callback_t take_all = [&](const CLI::results_t& values) {
    for (const std::string& value : values) take_value(option, value);
    return true;
  };
  CLI::Option* added = parser.add_option(option.names, take_all, option.help);
  added->type_name(option.is_positional() ? "" : option.value)->required(option.required);
  if (option.is_positional()) return option.repeats ? added->expected(1, -1)->allow_extra_args() : added;
  added->option_text(option.value + (option.required ? " REQUIRED" : ""));
  return option.repeats ? added->take_all() : added->take_last();
}

void add_command(CLI::App& program, const Command& command) {
  CLI::App* parser = program.add_subcommand(command.name, command.summary)->group("Commands");
  parser->callback(command.finish);
  parser->get_help_ptr()->group("Options");
  for (const auto& [title, options] : command.groups) {
    for (const Option& option : options) {
      CLI::Option* added = add_option(*parser, option)->group(title);
      if (!option.needs.empty()) added->needs(parser->get_option(option.needs));
    }
  }
}

/// The examples are added here and not as CLI11's footer, which it would wrap like prose.
std::string help_text(const CLI::App& program, const std::vector<Command>& commands) {
  std::string help = program.help();
  help.erase(help.find_last_not_of('\n') + 1);
  for (const Command& command : commands) {
    if (!program.got_subcommand(command.name)) continue;
    return format_text("{}\n\nExamples:\n  {}\n", help, join(command.examples, "\n  "));
  }
  return help + "\n\n" + kFooter;
}

/// The words with an option's name before each of its further values, which CLI11 could not tell from positional
/// arguments. The last such word stays one where the command would otherwise lack it.
std::vector<std::string> with_one_value_each(const Command& command, std::vector<std::string> words) {
  Options options;
  for (const OptionGroup& group : command.groups)
    options.insert(options.end(), group.options.begin(), group.options.end());
  auto lacking =
      std::ranges::count_if(options, [](const Option& option) { return option.is_positional() && option.required; });
  std::vector<std::pair<size_t, const Option*>> further;
  const Option* last = nullptr;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word.starts_with('-')) {
      const auto named = std::ranges::find_if(options, [&](const Option& option) {
        return word == option.long_name() || option.names.starts_with(word + ",");
      });
      last = named == options.end() ? nullptr : &*named;
      if (last != nullptr && !last->value.empty()) ++i;
    } else if (last != nullptr && last->takes_further && last->takes_further(word)) {
      further.emplace_back(i, last);
    } else {
      last = nullptr;
      --lacking;
    }
  }
  if (lacking > 0 && !further.empty()) further.pop_back();
  for (const auto& [i, option] : further) words[i] = option->long_name() + "=" + words[i];
  return words;
}

std::string command_names(const std::vector<Command>& commands) {
  std::vector<std::string> names;
  for (const Command& command : commands) names.push_back(command.name);
  return join(names, ", ");
}

}  // namespace

std::vector<std::string> Option::choices() const {
  return value.find('|') == value.npos ? std::vector<std::string>() : CLI::detail::split(value, '|');
}

std::string dispatch(const std::vector<Command>& commands, int argc, const char* const* argv) {
  CLI::App program(kDescription, "lockstep");
  program.set_version_flag("--version", about_this_copy)->group("Options");
  program.get_help_ptr()->group("Options");
  program.get_formatter()->label("POSITIONALS", "Arguments");
  program.require_subcommand(1);
  for (const Command& command : commands) add_command(program, command);
  try {
    std::vector<std::string> words(argv + 1, argv + argc);
    const auto command = words.empty() ? commands.end() : std::ranges::find(commands, words.front(), &Command::name);
    if (command != commands.end()) words = with_one_value_each(*command, std::move(words));
    program.parse(std::vector(words.rbegin(), words.rend()));
    return {};
  } catch (const CLI::CallForHelp&) {
    return help_text(program, commands);
  } catch (const CLI::CallForVersion& request) {
    return request.what();
  } catch (const CLI::ParseError& error) {
    if (!program.get_subcommands().empty()) {
      throw Error::bad_input("{}", error.what())
          .add_line(format_text("See `lockstep {} --help`.", program.get_subcommands().front()->get_name()));
    }
    throw(argc > 1 ? Error::bad_input("{} is not a command", argv[1]) : Error::bad_input("a command is needed"))
        .add_line(format_text("The commands are {}.", command_names(commands)))
        .add_line("See `lockstep --help`.");
  }
}

}  // namespace lockstep::cli
