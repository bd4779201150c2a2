#include "report/chart.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "report/parts.hpp"

namespace jobcache::cli::report {
namespace {

constexpr int64_t kMostColumns = 72;
constexpr int64_t kFewestColumns = 24;
constexpr int64_t kLabels = 4;

// "Dec 25 08:45"
std::string day_and_minute(Time time) { return salt_time(time).substr(6, 12); }

Duration column_width(Duration span, Duration least) {
  for (const Duration unit : {kMillisecond, 100 * kMillisecond, kSecond, kMinute, kHour}) {
    for (const int64_t times : {1, 2, 5, 10, 30}) {
      const Duration width = unit == kHour && times > 2 ? times / 5 * 6 * kHour : unit * times;
      if (width >= least && width < kDay && span / width < kMostColumns) return width;
    }
  }
  return (span / kMostColumns / kDay + 1) * kDay;
}

}  // namespace

Html chart(const std::vector<Outcomes>& outcomes, std::optional<Time> start) {
  if (outcomes.empty()) return {};
  const auto [first, last] = std::ranges::minmax(outcomes, {}, &Outcomes::time);
  const Duration width =
      column_width(last.time - start.value_or(first.time), start ? kMillisecond : kMinute);
  const Time begin =
      start.value_or(std::min(first.time / width, last.time / width - kFewestColumns + 1) * width);
  const int64_t needed = std::max((last.time - begin) / width + 1, kFewestColumns);
  std::vector<Outcomes> columns((needed + kLabels - 1) / kLabels * kLabels);
  int64_t highest = 1;
  Outcomes total;
  for (const Outcomes& each : outcomes) {
    Outcomes& column = columns[std::max<Duration>(each.time - begin, 0) / width];
    for (Outcomes* sum : {&column, &total}) {
      sum->failed += each.failed;
      sum->missing += each.missing;
      sum->succeeded += each.succeeded;
    }
    highest = std::max(highest, column.failed + column.missing + column.succeeded);
  }

  Html bars;
  Html labels;
  for (int64_t i = 0; i < std::ssize(columns); ++i) {
    const std::string when = start ? elapsed_text(i * width) : day_and_minute(begin + i * width);
    if (i % (std::ssize(columns) / kLabels) == 0) labels += html("<span>{}</span>", when);
    Html parts;
    std::string title = when;
    const auto add = [&](std::string_view tone, std::string_view name, int64_t count) {
      if (count == 0) return;
      title += concat(", ", with_commas(count), " ", name);
      parts += html("<i class='{}' style='height:{}%'></i>", tone,
                    100.0 * static_cast<double>(count) / static_cast<double>(highest));
    };
    add("failed", "failed", columns[i].failed);
    add("missing", "missing", columns[i].missing);
    add("ok", "succeeded", columns[i].succeeded);
    bars += html("<div title='{}'>{}</div>", title, parts);
  }
  Html legend = html("<span class='ok'>{} succeeded</span><span class='failed'>{} failed</span>",
                     with_commas(total.succeeded), with_commas(total.failed));
  if (!start) legend += html("<span class='missing'>{} missing</span>", with_commas(total.missing));
  return html(
      "<div class='chart' aria-hidden='true'><small>{} in {}</small><div class='bars'>{}</div>"
      "<div class='axis'>{}</div></div><p class='legend'>{}</p>",
      with_commas(highest), duration_text(width), bars, labels, legend);
}

}  // namespace jobcache::cli::report
