#include "console/chart.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "console/parts.hpp"

namespace jobcache::cli::console {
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

Duration finest_unit(Duration span) {
  const Duration width = column_width(span, kMillisecond);
  if (width >= kMinute) return width >= kHour ? kHour : kMinute;
  if (width >= 5 * kSecond) return kSecond;
  return width >= 100 * kMillisecond ? 100 * kMillisecond : kMillisecond;
}

Html chart(const std::vector<Bar>& outcomes, std::optional<Time> start) {
  if (outcomes.empty()) return {};
  const auto [first, last] = std::ranges::minmax(outcomes, {}, &Bar::time);
  const Duration width =
      column_width(last.time - start.value_or(first.time), start ? kMillisecond : kHour);
  const Time from = start.value_or(first.time / width * width);
  const int64_t needed = std::max((last.time - from) / width + 1, kFewestColumns);
  std::vector<Bar> columns((needed + kLabels - 1) / kLabels * kLabels);
  // A job's chart has room for what is to come. The fleet's ends with the newest.
  const Time begin = start.value_or((last.time / width - std::ssize(columns) + 1) * width);
  int64_t highest = 1;
  Bar total;
  for (const Bar& each : outcomes) {
    Bar& column = columns[std::max<Duration>(each.time - begin, 0) / width];
    for (Bar* sum : {&column, &total}) {
      sum->failed += each.failed;
      sum->missing += each.missing;
      sum->succeeded += each.succeeded;
    }
    highest = std::max(highest, column.failed + column.missing + column.succeeded);
  }

  Html bars;
  Html labels;
  for (int64_t i = 0; i < std::ssize(columns); ++i) {
    std::string title = start ? elapsed_text(i * width) : day_and_minute(begin + i * width);
    if (i % (std::ssize(columns) / kLabels) == 0) labels += html("<span>{}</span>", title);
    Html parts;
    double top = 100;
    const auto add = [&](std::string_view tone, std::string_view name, int64_t count) {
      if (count == 0) return;
      title += concat(", ", with_commas(count), " ", name);
      const double height =
          std::max(96.0 * static_cast<double>(count) / static_cast<double>(highest), 2.0);
      top -= height;
      parts += html("<rect class='{}' x='{}' y='{}' width='8' height='{}'/>", tone, 10 * i + 1, top,
                    height);
    };
    add("failed", "failed", columns[i].failed);
    add("missing", "missing", columns[i].missing);
    add("ok", "succeeded", columns[i].succeeded);
    bars += html("<g><title>{}</title>{}</g>", title, parts);
  }
  Html legend = html("<span class='ok'>{} succeeded</span><span class='failed'>{} failed</span>",
                     with_commas(total.succeeded), with_commas(total.failed));
  if (!start) legend += html("<span class='missing'>{} missing</span>", with_commas(total.missing));
  return html(
      "<svg class='chart' aria-hidden='true' viewBox='0 0 {} 100' preserveAspectRatio='none'>{}"
      "</svg><div class='axis' aria-hidden='true'>{}</div>"
      "<p class='legend'>{} Each column is {}; the highest has {}.</p>",
      10 * columns.size(), bars, labels, legend, duration_text(width), with_commas(highest));
}

}  // namespace jobcache::cli::console
