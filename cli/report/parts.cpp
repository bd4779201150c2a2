#include "report/parts.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "print/terminal.hpp"

namespace jobcache::cli::report {
namespace {

constexpr size_t kLongestLine = 200;
constexpr size_t kLongestExcerpt = 6000;
constexpr size_t kMostLines = 100;
constexpr int64_t kRowsUnfolded = 6;

}  // namespace

std::string counted(int64_t count, std::string_view noun) {
  return concat(with_commas(count), " ", noun, count == 1 ? "" : "s");
}

std::string minute_text(Time time) { return iso_time(time).substr(0, 16).replace(10, 1, " "); }

std::string elapsed_text(Duration duration) {
  const int64_t tenths = duration / (kSecond / 10);
  const bool has_tenths = duration > kSecond && duration < kMinute && tenths % 10 != 0;
  return has_tenths ? concat(tenths / 10, ".", tenths % 10, "s") : duration_text(duration);
}

std::string brief(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \r\n"), text.size()));
  return cut_to_bytes(text.substr(0, text.find_first_of("\r\n")), kLongestLine);
}

Html with_code(std::string_view sentence) {
  Html all;
  bool is_code = true;
  for (const std::string_view part : split(sentence, '`')) {
    is_code = !is_code;
    all += is_code ? html("<code>{}</code>", part) : part;
  }
  return all;
}

Html left_out(std::string_view what, std::string_view command) {
  return html("<p class='left-out'>Left out: {}. See <code>jobcache {}</code>.</p>", what, command);
}

Html excerpt(std::string_view text, bool is_diff) {
  Html lines;
  size_t taken = 0;
  for (size_t count = 0; count < kMostLines && taken < std::min(text.size(), kLongestExcerpt);
       ++count) {
    std::string_view line = text.substr(taken, text.find('\n', taken) - taken);
    const size_t room = kLongestExcerpt - taken;
    taken += line.size() > room ? room : line.size() + 1;
    if (line.ends_with('\r')) line.remove_suffix(1);
    const std::string shown = cut_to_bytes(line, room);
    lines += is_diff && line.starts_with('+')   ? html("<ins>{}\n</ins>", shown)
             : is_diff && line.starts_with('-') ? html("<del>{}\n</del>", shown)
                                                : html("{}\n", shown);
  }
  if (taken < text.size()) {
    lines +=
        html("<i>Left out: {} more.</i>", size_text(static_cast<int64_t>(text.size() - taken)));
  }
  return text.empty() ? Html() : html("<pre>{}</pre>", lines);
}

Html tile(std::string_view tone, int64_t count, std::string_view label, std::string_view section) {
  if (count == 0) return html("<div class='idle'><b>0</b>{}</div>", label);
  return html("<a class='{}' href='#{}'><b>{}</b>{}</a>", tone, section, with_commas(count), label);
}

Html meter(double from, double to) {
  return html("<span class='meter'><i style='margin-left:{}%;width:{}%'></i></span>", 100 * from,
              100 * (to - from));
}

Html section(std::string_view id, std::string_view title, std::string_view about,
             const Html& body) {
  if (body.empty()) return {};
  return html("<section id='{}'><h2>{}</h2><p>{}</p>\n{}</section>\n", id, title, with_code(about),
              body);
}

void Rows::add(const Row& row) {
  if (left_out_ > 0 || shown_ == most_) {
    ++left_out_;
    return;
  }
  const Html head = html(
      "<span class='what'><b>{}</b> <span>{}</span> <small>{}</small></span> "
      "<span class='figure'>{} <small>{}</small></span>",
      brief(row.title), brief(row.kind), brief(row.remark), row.figure, row.aside);
  const Html whole =
      row.body.empty()
          ? html("<div class='row {}'><div class='head'>{}</div></div>\n", row.tone, head)
          : html("<details class='row {}'{}><summary class='head'>{}</summary>{}</details>\n",
                 row.tone, row.open ? " open" : "", head, row.body);
  if (whole.size() > room_) {
    ++left_out_;
    return;
  }
  room_ -= whole.size();
  (shown_++ < kRowsUnfolded ? first_ : folded_) += whole;
}

Html Rows::finish(std::string_view noun, std::string_view command, std::string_view if_none) const {
  if (count() == 0) return if_none.empty() ? Html() : html("<p class='none'>{}</p>", if_none);
  Html all = first_;
  if (!folded_.empty()) {
    all += html("<details class='more'><summary>{} more</summary>{}</details>",
                with_commas(shown_ - kRowsUnfolded), folded_);
  }
  if (left_out_ > 0) all += left_out(counted(left_out_, concat("more ", noun)), command);
  return all;
}

}  // namespace jobcache::cli::report
