// The only file that includes CLI11, which is slow to compile.
#include "parser.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/text.hpp"

namespace jobcache::cli {
namespace {

using Words = std::vector<std::string>;

[[noreturn]] void refuse(const std::string& problem, const std::string& command) {
  throw Error(Error::kInvalid,
              concat(problem, "\nSee 'jobcache ", command, command.empty() ? "" : " ", "--help'."));
}

bool looks_like_option(const std::string& word) {
  return word.size() > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9');
}

// Adds the options among `words` to `values`, and returns the other words. Without a `command`, it
// stops at the first of those. Positionals are kept from CLI11, which would take "[a,b]" for a
// list.
Words take_options(const Words& words, const std::vector<Parameter>& parameters,
                   const std::string& command, Arguments::Values& values) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras()->prefix_command(command.empty());
  std::vector<std::string_view> names;
  for (const Parameter& parameter : parameters) {
    if (!parameter.is_option()) continue;
    names.push_back(parameter.name);
    const std::string forms = concat(short_form(parameter.name), ",", parameter.name);
    if (parameter.value.empty()) {
      app.add_flag(forms)->disable_flag_override();
    } else {
      app.add_option(forms)->type_name(parameter.value)->take_all();
    }
  }
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    refuse(printable(error.what()), command);
  }
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& value : option->results()) values[option->get_name()].push_back(value);
  }

  Words rest;
  bool options_ended = false;
  for (const std::string& word : app.remaining()) {
    if (!options_ended && word == "--") {
      options_ended = true;
      continue;
    }
    if (!options_ended && looks_like_option(word)) {
      const std::string name = word.substr(0, word.find('='));  // Its value may be a password.
      refuse(concat("unknown option ", in_quotes(name), suggestion(name, names)), command);
    }
    rest.push_back(word);
    if (command.empty()) options_ended = true;
  }
  return rest;
}

void take_positionals(const Words& words, const Command& command, Arguments::Values& values) {
  auto next = words.begin();
  for (const Parameter& parameter : command.parameters) {
    if (parameter.is_option()) continue;
    while (next != words.end() && (parameter.repeats || !values.contains(parameter.name))) {
      values[parameter.name].push_back(*next++);
    }
  }
  if (next == words.end()) return;
  if (next->find("://") != std::string::npos)
    refuse("a store's URL goes after --url", command.name);
  refuse(concat("unexpected argument ", in_quotes(*next)), command.name);
}

Command command_called(const std::string& name) {
  const std::vector<Command> commands = all_commands();
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  if (name.find("://") != std::string::npos) refuse("a store's URL goes after --url", "");
  refuse(concat("unknown command ", in_quotes(name), suggestion(name, names)), "");
}

}  // namespace

std::string_view short_form(std::string_view option) {
  if (option == "--config-dir") return "-c";
  return option == "--help" ? "-h" : "";
}

CommandLine parse(const Words& words) {
  Arguments::Values values;
  std::vector<Parameter> parameters = global_options();
  Words rest = take_options(words, parameters, "", values);
  if (!rest.empty() && rest.front() == "help") {
    values["--help"];
    rest.erase(rest.begin());
  }
  if (rest.empty()) return {std::nullopt, Arguments(std::move(values))};

  Command command = command_called(rest.front());
  parameters.insert(parameters.end(), command.parameters.begin(), command.parameters.end());
  rest = take_options({rest.begin() + 1, rest.end()}, parameters, command.name, values);
  if (!values.contains("--help") && !values.contains("--version")) {
    take_positionals(rest, command, values);
    for (const Parameter& parameter : parameters) {
      const auto given = values.find(parameter.name);
      if (given == values.end()) {
        if (parameter.required) refuse(concat(parameter.name, " is required"), command.name);
      } else if (given->second.size() > 1 && !parameter.repeats && !parameter.value.empty() &&
                 parameter.name != "--out") {  // The last --out wins, so that an alias may set one.
        refuse(concat(parameter.name, " may be given only once"), command.name);
      }
    }
  }
  return {std::move(command), Arguments(std::move(values))};
}

}  // namespace jobcache::cli
