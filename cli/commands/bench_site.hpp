#pragma once

#include "bench/traffic.hpp"
#include "command.hpp"

namespace jobcache::cli {

// From the command line; else from the master's configuration, if there is one; else as in Salt.
bench::Site site_of(const Setup& setup, const Request& request);

}  // namespace jobcache::cli
