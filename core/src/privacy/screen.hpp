// The one way in for a load, a return or an event: takes out what must not be stored, as
// docs/secrets.md describes it. All other bytes stay as they were, and screening twice changes
// nothing more.
#pragma once

#include <jobcache/options.hpp>
#include <string>
#include <string_view>

#include "privacy/splice.hpp"
#include "salt/outcome.hpp"

namespace jobcache {

struct Message {
  enum Kind { kLoad, kReturn, kEvent };
  Kind kind;
  Value value;                         // Of an event, its data.
  const Envelope* envelope = nullptr;  // Of `value`, if the caller has one. It saves a pass.
  std::string_view tag;
};

struct Screened {
  Change value;
  Change tag;             // Plain text.
  bool withheld = false;  // Only the outcome is left of the result.
};

Screened screened(const Message& message, const Options& options);

// A return cut down to how it ended, with `marker` for its result.
std::string outcome_with_marker(const Envelope& envelope, std::string_view marker);

}  // namespace jobcache
