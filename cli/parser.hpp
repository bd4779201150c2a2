#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "command.hpp"

namespace jobcache::cli {

struct CommandLine {
  const Command* command = nullptr;
  std::string globals;    // A msgpack map, by the names of global_options(),
  std::string arguments;  // and one by those of the command's parameters.
};

// Throws kInvalid for wrong usage. With --help or --version, nothing is required.
CommandLine parse(const std::vector<std::string>& words);

// The usage and the options of a command, or without one the list of commands.
std::string usage(const Command* command);

// Those that every command takes, before or after its name.
std::vector<Parameter> global_options(const Command* command);

std::string formats_text(const Command* command);  // "table, json or yaml"

// "-c" and "--config-dir".
std::vector<std::string> forms_of(const Parameter& parameter);

}  // namespace jobcache::cli
