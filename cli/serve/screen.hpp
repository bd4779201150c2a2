// How a file adds a screen to `jobcache serve`.
//
//   const Registered<Screen> kJob({"/jobs/{jid}", draw_job});
//
// Readers who have the same grant share one drawing of each URL. It is drawn again when the store
// has changed, at most once a second, and at least once a minute. For a limited grant it is drawn
// each second, whether or not the store has changed.
//
// A page follows the store by fetching its own URL each second, with If-None-Match:
//
//   304                     nothing on this page has changed
//   200 (or 404 and so on)  the new page, with its ETag
//   Jobcache-Store: away    a header on any of these: the store does not answer
//   401                     the session is over; reload to get the sign-in page
//
// The ETag is a digest of the page. A page must therefore not hold the time at which it was drawn,
// which would tell a limited reader when other minions answer. Write <time datetime>, and let the
// script say "3 minutes ago".
//
// The .css, .js and .svg files of cli/console/assets are at /assets/NAME. The content security
// policy allows no other script or style, not even a style attribute.
#pragma once

#include <jobcache/ask.hpp>
#include <jobcache/grant.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/registered.hpp"
#include "print/html.hpp"

namespace jobcache::cli {

using Fields = std::vector<std::pair<std::string, std::string>>;  // Decoded, in the order given.

// The first value of that name; empty if there is none.
std::string_view value_in(const Fields& fields, std::string_view name);

// For a link: percent-encodes one segment of a path, or one name or value of a query.
std::string url_encoded(std::string_view text);

// The msgpack arguments that a query gives a question. A flag without a value is true. Fields that
// are not among `parameters` are kept, so that Request refuses them.
std::string arguments_from(const Fields& query, const std::vector<Parameter>& parameters);

// What one drawing of a URL leaves for the next, which never run at once. The server may drop it.
class Memory {
 public:
  virtual ~Memory() = default;
  virtual size_t bytes() const = 0;  // Roughly.
};

struct Visit {
  Cache& cache;  // Read-only, and already limited to `grant`.
  const Grant& grant;
  std::string path;  // As requested, still encoded.
  Fields names;      // What the pattern's {names} matched, decoded.
  Fields query;
  std::unique_ptr<Memory>& memory;
};

struct Drawing {
  std::string title;
  Html body;
  int status = 200;
};

// `draw` runs on any thread, beside other calls of it. An Error that it throws becomes a page with
// the message: 400 for kInvalid, 403 for NotGranted, 404 for kUnknownJob, and else 503.
struct Screen {
  std::string pattern;  // Each {name} matches one segment of the path.
  Drawing (*draw)(const Visit& visit);
};

// Whom a page is framed for. On the sign-in page there is no name and no grant.
struct Viewer {
  std::string name;
  Grant grant;
  bool can_sign_out = false;  // By <form method='post' action='/sign-out'>.
  std::string path;           // Of the page, to mark its place in the navigation.
};

// The whole document around a drawing. Defined in cli/console.
std::string framed(const Drawing& drawing, const Viewer& viewer);

}  // namespace jobcache::cli
