#include "report/grid.hpp"

#include <algorithm>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "print/terminal.hpp"
#include "report/parts.hpp"

namespace jobcache::cli::report {
namespace {

constexpr size_t kGridBytes = 1'800'000;
constexpr size_t kLongestName = 120;
constexpr size_t kMostNamedCells = 60;  // As in report.js. A larger group is drawn as squares.

}  // namespace

void Grid::add_group(std::string_view tone, std::string_view label,
                     const std::vector<std::string>& minions) {
  const size_t begin = cells_.size();
  for (const std::string& minion : minions) {
    if (!places_.emplace(minion, cells_.size()).second) continue;
    cells_.push_back({cut_to_bytes(printable(minion), kLongestName)});
  }
  if (cells_.size() > begin) groups_.push_back({tone, label, begin, cells_.size()});
}

void Grid::describe(std::string_view minion, std::string_view detail) {
  if (const auto place = find(minion)) cells_[*place].detail = brief(detail);
}

std::optional<uint32_t> Grid::find(std::string_view minion) const {
  const auto found = places_.find(minion);
  return found == places_.end() ? std::nullopt : std::optional(found->second);
}

Minions Grid::find(Value names) const {
  Minions minions;
  for (const Value name : names.items()) {
    if (const auto place = find(name.text())) minions.push_back(*place);
  }
  return minions;
}

Html Grid::names(const Minions& minions, size_t most) const {
  Html shown;
  std::string bitmap;
  for (size_t i = 0; i < minions.size(); ++i) {
    if (i < most) shown += html("<span>{}</span> ", cells_[minions[i]].name);
    const size_t byte = minions[i] / 8;
    bitmap.resize(std::max(bitmap.size(), byte + 1));
    bitmap[byte] = static_cast<char>(bitmap[byte] | 1 << minions[i] % 8);
  }
  if (minions.size() > most) {
    shown += html("<button>and {} more</button>",
                  with_commas(static_cast<int64_t>(minions.size() - most)));
  }
  return html("<p class='names' data-minions='{}'>{}</p>", to_base64(bitmap), shown);
}

Html Grid::draw(std::string_view command) const {
  Html all;
  size_t next = 0;
  for (const Group& group : groups_) {
    Html cells;
    for (; next >= group.begin && next < group.end && all.size() + cells.size() < kGridBytes;
         ++next) {
      const auto& [name, detail] = cells_[next];
      cells +=
          html("<li title='{}: {}'>{}</li>", name, detail.empty() ? group.label : detail, name);
    }
    const size_t count = group.end - group.begin;
    all += html("<div class='group {}'><h3>{} <span>{}</span></h3><ul class='{}'>{}</ul></div>\n",
                group.tone, group.label, with_commas(static_cast<int64_t>(count)),
                count > kMostNamedCells ? "dense" : "", cells);
  }
  if (next < cells_.size()) {
    all += left_out(counted(static_cast<int64_t>(cells_.size() - next), "more minion"), command);
  }
  return section("minions", "Minions",
                 "Each is in its worst group. Point at one or use the arrow keys; a click or Enter "
                 "filters by it.",
                 all);
}

}  // namespace jobcache::cli::report
