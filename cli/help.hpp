// What is written about the commands, all from all_commands() and global_options().
#pragma once

#include <string>

#include "command.hpp"

namespace jobcache::cli {

std::string help(const Command* command);  // Without one, of the whole program.
std::string man_page();
std::string bash_completion();

}  // namespace jobcache::cli
