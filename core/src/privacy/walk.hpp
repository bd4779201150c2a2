#pragma once

#include <jobcache/options.hpp>

#include "privacy/splice.hpp"

namespace jobcache {

// One walk through a message, which removes credentials, masks values and texts, and withholds the
// results of functions that a state has called. It passes over whatever has no clue in it. `result`
// is the message's "return", if known, so that its end need not be sought. `passwords` is
// Treatment::masks_passwords.
Change without_secrets(Value message, Value result, bool is_event, bool passwords,
                       const Options& options);

}  // namespace jobcache
