// The only file that includes CLI11, which is slow to compile. It reads the options and lays out
// the help. The other words are kept from it, because any of them may be a minion's id: it would
// take
// "[a,b]" for a list and "++" for the end of a subcommand, and repeat a password in an error.
#include "parser.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/text.hpp"

namespace jobcache::cli {
namespace {

using Words = std::vector<std::string>;
using Values = std::map<std::string, Words>;  // By command_spelling().

[[noreturn]] void refuse(const std::string& problem, const std::string& command) {
  throw Error(Error::kInvalid,
              concat(problem, "\nSee 'jobcache ", command, command.empty() ? "" : " ", "--help'."));
}

bool looks_like_option(const std::string& word) {
  return word.size() > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9');
}

void add_parameters(CLI::App& app, const std::vector<Parameter>& parameters, const char* group) {
  for (const Parameter& parameter : parameters) {
    const bool repeatable = parameter.repeats() && parameter.use == Parameter::kOption;
    const std::string forms = join(forms_of(parameter), ",");
    CLI::Option* option = parameter.placeholder.empty()
                              ? app.add_flag(forms)->disable_flag_override()
                              : app.add_option(forms)->take_all();
    option->description(parameter.help + (repeatable ? " (repeatable)" : ""))->group(group);
    if (parameter.use == Parameter::kOption) {
      option->type_name(parameter.placeholder);
    } else {
      option->required(parameter.use == Parameter::kRequired)
          ->expected(1, parameter.repeats() ? -1 : 1)
          ->option_text(" ");
    }
  }
}

// Adds the options among `words` to `values`, and returns the other words. Without a `command`, it
// stops at the first of those.
Words take_options(const Words& words, std::vector<Parameter> parameters,
                   const std::string& command, Values& values) {
  std::erase_if(parameters, [](const Parameter& each) { return each.use != Parameter::kOption; });
  CLI::App app;
  app.set_help_flag();
  app.allow_extras()->prefix_command(command.empty());
  add_parameters(app, parameters, "Options");
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    refuse(printable(error.what()), command);
  }
  Words known;
  for (const CLI::Option* option : app.get_options()) {
    known.push_back(option->get_name());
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
      const std::vector<std::string_view> names(known.begin(), known.end());
      refuse(concat("unknown option ", in_quotes(name), suggestion(name, names)), command);
    }
    rest.push_back(word);
    if (command.empty()) options_ended = true;
  }
  return rest;
}

void take_positionals(const Words& words, const Command& command, Values& values) {
  auto next = words.begin();
  for (const Parameter& parameter : command.parameters) {
    if (parameter.use == Parameter::kOption) continue;
    while (next != words.end() &&
           (parameter.repeats() || !values.contains(parameter.placeholder))) {
      values[parameter.placeholder].push_back(*next++);
    }
    if (parameter.use == Parameter::kRequired && !values.contains(parameter.placeholder)) {
      refuse(concat(parameter.placeholder, " is required"), command.name);
    }
  }
  if (next == words.end()) return;
  if (next->find("://") != std::string::npos)
    refuse("a store's URL goes after --url", command.name);
  refuse(concat("unexpected argument ", in_quotes(*next)), command.name);
}

const Command& command_called(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Command& command : all_commands()) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  if (name.find("://") != std::string::npos) refuse("a store's URL goes after --url", "");
  refuse(concat("unknown command ", in_quotes(name), suggestion(name, names)), "");
}

std::string packed_values(const std::vector<Parameter>& parameters, const Values& values) {
  MapPacker arguments;
  for (const Parameter& parameter : parameters) {
    const auto given = values.find(command_spelling(parameter));
    if (given == values.end()) continue;
    const Words& words = given->second;
    if (parameter.placeholder.empty()) {
      arguments[parameter.name].boolean(true);
    } else if (parameter.type == Parameter::kNames) {
      arguments[parameter.name].text(join(words, ","));
    } else if (parameter.repeats()) {
      arguments[parameter.name].texts(words);
    } else if (words.size() == 1 || parameter.name == "out") {  // So that an alias may set --out.
      arguments[parameter.name].text(words.back());
    } else {
      throw Error(Error::kInvalid, concat(given->first, " may be given only once"));
    }
  }
  return arguments.take();
}

}  // namespace

std::string formats_text(const Command* command) {
  const Words formats = command != nullptr ? command->formats : Command().formats;
  if (formats.size() == 1) return formats.front();
  return concat(join({formats.begin(), formats.end() - 1}, ", "), " or ", formats.back());
}

std::vector<Parameter> global_options(const Command* command) {
  const std::string usual = command != nullptr ? command->formats.front() : "table";
  return {
      {"url", Parameter::kText, "URL", "The store to use, in place of a master's configuration"},
      {"config_dir", Parameter::kText, "DIR",
       "The folder of Salt's master configuration (default: /etc/salt)"},
      {"server", Parameter::kText, "URL",
       "Ask this `jobcache serve`, with the token in JOBCACHE_TOKEN"},
      {"out", Parameter::kText, "FORMAT", concat(formats_text(command), " (default: ", usual, ")")},
      {"plugin_dir", Parameter::kTexts, "DIR", "Look for plugins here first"},
      {"help", Parameter::kFlag, "", "Show the help"},
      {"version", Parameter::kFlag, "", "Show the version"},
  };
}

Words forms_of(const Parameter& parameter) {
  if (parameter.name == "config_dir") return {"-c", "--config-dir"};
  return parameter.name == "help" ? Words{"-h", "--help"} : Words{command_spelling(parameter)};
}

std::string usage(const Command* command) {
  CLI::App app(command != nullptr ? command->summary + "\n" : "The job cache for Salt masters\n",
               command != nullptr ? "jobcache " + command->name : "jobcache");
  app.set_help_flag();
  app.get_formatter()->column_width(25);
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  if (command != nullptr) {
    add_parameters(app, command->parameters, "Options");
  } else {
    for (const Command& each : all_commands()) {
      app.require_subcommand(1)->add_subcommand(each.name, each.summary)->group("Commands");
    }
  }
  add_parameters(app, global_options(command), "Global options, before or after the command");
  return app.help();
}

CommandLine parse(const Words& words) {
  Values values;
  const std::vector<Parameter> globals = global_options(nullptr);
  Words rest = take_options(words, globals, "", values);
  if (!rest.empty() && rest.front() == "help") {
    values["--help"];
    rest.erase(rest.begin());
  }
  if (rest.empty()) return {nullptr, packed_values(globals, values)};

  const Command& command = command_called(rest.front());
  std::vector<Parameter> parameters = globals;
  parameters.insert(parameters.end(), command.parameters.begin(), command.parameters.end());
  rest = take_options({rest.begin() + 1, rest.end()}, parameters, command.name, values);
  if (!values.contains("--help") && !values.contains("--version")) {
    take_positionals(rest, command, values);
  }
  return {&command, packed_values(globals, values), packed_values(command.parameters, values)};
}

}  // namespace jobcache::cli
