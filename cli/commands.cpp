#include "command.hpp"

namespace jobcache::cli {

// Defined in commands/.
Command drain_command();
Command plugins_command();
Command salt_config_command();
Command schema_command();

std::vector<Command> all_commands() {
  return {
      // Questions.

      // Upkeep.
      drain_command(),

      // Setting up.
      salt_config_command(),
      plugins_command(), schema_command(),

      // Testing a backend.
  };
}

std::vector<Parameter> global_options() {
  return {
      {"--url", "URL", "The store to use, in place of a master's configuration"},
      {"--config-dir", "DIR", "The folder of Salt's master configuration (default: /etc/salt)"},
      {"--out", "FORMAT", "table (the default), json or yaml"},
      {"--plugin-dir", "DIR", "Look for plugins here first", true},
      {"--help", "", "Show the help"},
      {"--version", "", "Show the version"},
  };
}

}  // namespace jobcache::cli
