#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "command.hpp"

namespace jobcache::cli {

struct CommandLine {
  std::optional<Command> command;
  Arguments arguments;  // The global options too.
};

// Throws kInvalid for wrong usage. With --help or --version, nothing is required.
CommandLine parse(const std::vector<std::string>& words);

// "-c" for "--config-dir"; empty if the option has no short form.
std::string_view short_form(std::string_view option);

}  // namespace jobcache::cli
