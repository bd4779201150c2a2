#include "base/moment.hpp"

#include <algorithm>
#include <jobcache/error.hpp>

#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache {

Time parse_moment(std::string_view text, Time now, std::string_view what) {
  if (const auto time = parse_time(text)) return std::max<Time>(*time, 0);
  // A bare number is refused: whoever writes 2026 does not mean that many seconds ago.
  const bool has_unit = text.find_first_not_of("0123456789.") != std::string_view::npos;
  if (const auto age = parse_duration(text); age && has_unit) return std::max<Time>(now - *age, 0);
  throw Error(Error::kInvalid,
              concat(what, ": ", in_quotes(text),
                     " is not a time; give an age such as 2h, a date such as 2026-12-25 or "
                     "2026-12-25T08:45:00Z, or Salt's form, '2026, Dec 25 08:45:01.661122'"));
}

}  // namespace jobcache
