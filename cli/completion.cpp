#include "cli/command.h"
#include "core/text.h"

namespace lockstep::cli {
namespace {

Options named_options(const Command& command) {
  Options named;
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) {
      if (!option.is_positional()) named.push_back(option);
    }
  }
  return named;
}

/// `text` with a backslash before each of `special`, and without the quotes that would end a quoted word.
std::string escaped(std::string_view text, std::string_view special) {
  std::string safe;
  for (const char letter : text) {
    if (special.find(letter) != special.npos) safe += '\\';
    if (letter != '\'') safe += letter;
  }
  return safe;
}

std::string bash_script(const std::vector<Command>& commands) {
  std::string names;
  std::string values;
  std::string options;
  for (const Command& command : commands) {
    names += command.name + " ";
    options += format_text("      {}) words='--help", command.name);
    for (const Option& option : named_options(command)) {
      options += " " + option.long_name();
      const std::string line = format_text("    {}) words='{}' ;;\n", option.long_name(), join(option.choices(), " "));
      if (!option.choices().empty() && values.find(line) == values.npos) values += line;
    }
    options += "' ;;\n";
  }
  return format_text(R"(_lockstep() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} words=
  if ((COMP_CWORD == 1)); then
    words='{}--help --version'
  elif [[ $current == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  case ${{COMP_WORDS[COMP_CWORD - 1]}} in
{}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _lockstep lockstep
)",
                     names, options, values);
}

std::string zsh_option(const Option& option) {
  const std::string action = option.takes_path() ? "_files" : format_text("({})", join(option.choices(), " "));
  const std::string value = option.value.empty() ? "" : format_text(":value:{}", action);
  return format_text("'{}{}[{}]{}'", option.repeats ? "*" : "", option.long_name(), escaped(option.help, "[]:"), value);
}

std::string zsh_script(const std::vector<Command>& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += format_text("    '{}:{}'\n", command.name, escaped(command.summary, ":"));
    cases += format_text("  {}) _arguments \\\n", command.name);
    for (const Option& option : named_options(command)) cases += format_text("    {} \\\n", zsh_option(option));
    cases += "    '*:file:_files' ;;\n";
  }
  return format_text(R"(#compdef lockstep
if ((CURRENT == 2)); then
  local -a subcommands=(
{}  )
  _describe command subcommands
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     names, cases);
}

std::string fish_script(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) {
    script += format_text("complete -c lockstep -n __fish_use_subcommand -f -a {} -d '{}'\n", command.name,
                          escaped(command.summary, ""));
    for (const Option& option : named_options(command)) {
      const std::string value = option.takes_path() ? " -r" : format_text(" -x -a '{}'", join(option.choices(), " "));
      script += format_text("complete -c lockstep -n '__fish_seen_subcommand_from {}' -l {}{} -d '{}'\n", command.name,
                            option.long_name().substr(2), option.value.empty() ? "" : value, escaped(option.help, ""));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const std::vector<Command>& commands, const std::string& shell) {
  if (shell == "bash") return bash_script(commands);
  return shell == "zsh" ? zsh_script(commands) : fish_script(commands);
}

}  // namespace lockstep::cli
