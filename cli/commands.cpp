#include "command.hpp"

namespace jobcache::cli {

// Defined in commands/.
Command active_command();
Command bench_command();
Command check_plugin_command();
Command doctor_command();
Command drain_command();
Command events_command();
Command expire_command();
Command export_command();
Command import_command();
Command jobs_command();
Command latest_command();
Command plugins_command();
Command salt_config_command();
Command schema_command();
Command show_command();
Command stats_command();
Command status_command();
Command summary_command();
Command verify_command();
Command wait_command();

std::vector<Command> all_commands() {
  return {
      // Questions.
      jobs_command(),
      show_command(),
      status_command(),
      wait_command(),
      active_command(),
      latest_command(),
      summary_command(),
      events_command(),

      // Upkeep.
      stats_command(),
      expire_command(),
      drain_command(),

      // Moving and checking.
      import_command(),
      export_command(),
      verify_command(),
      doctor_command(),

      // Setting up.
      salt_config_command(),
      plugins_command(),
      schema_command(),

      // Testing a backend.
      bench_command(),
      check_plugin_command(),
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
