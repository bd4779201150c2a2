// `jobcache --server URL`: asks a server what the command would otherwise ask the store.
#pragma once

#include <string>

#include "printer.hpp"

namespace jobcache::cli {

// With the token in JOBCACHE_TOKEN. Throws kInvalid if there is none, or if the URL would expose
// it.
Asker asker_of_server(std::string url);

}  // namespace jobcache::cli
