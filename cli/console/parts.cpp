#include "console/parts.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kLongestLine = 200;
constexpr size_t kExcerptStart = 500;
constexpr size_t kExcerptEnd = 1500;  // An error comes last.
constexpr size_t kLongestDiff = 4000;
constexpr size_t kServedBytes = 90'000;  // Of one list.
constexpr size_t kSavedBytesOfNames = 250'000;

struct Items {
  Html markup;
  size_t end = 0;
};

Items items_of(const List& list, size_t begin, size_t most, size_t bytes) {
  Items items{.end = begin};
  while (items.end < std::min(list.count, begin + most) && items.markup.size() < bytes) {
    items.markup += list.item(items.end++);
  }
  if (items.end == begin) {
    items.markup = list.if_none.empty() ? Html() : none(list.if_none);
  } else if (!list.headings.empty()) {
    items.markup = table(list.headings, items.markup);
  }
  return items;
}

Html all_that_fits(const List& list) {
  Items items = items_of(list, 0, list.count, list.saved_bytes);
  if (items.end < list.count) {
    items.markup += left_out(list.count - items.end, list.noun, list.command);
  }
  return items.markup;
}

}  // namespace

std::string elapsed_text(Duration duration) {
  const int64_t tenths = duration / (kSecond / 10);
  const bool has_tenths = duration > kSecond && duration < kMinute && tenths % 10 != 0;
  return has_tenths ? concat(tenths / 10, ".", tenths % 10, "s") : duration_text(duration);
}

std::string brief(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \r\n"), text.size()));
  return cut_to_bytes(text.substr(0, text.find_first_of("\r\n")), kLongestLine);
}

std::string_view tone_of(Verdict verdict) {
  if (verdict == Verdict::kSucceeded) return "ok";
  return verdict == Verdict::kFailed ? "failed" : "missing";
}

Html when(Time time) {
  const std::string iso = iso_time(time);
  return html("<time datetime='{}Z'>{} {}</time>", iso.substr(0, 19), iso.substr(0, 10),
              iso.substr(11, 5));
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

Html pill(std::string_view tone, std::string_view text) {
  return html("<span class='pill {}'>{}</span> ", tone, text);
}

Html left_out(int64_t count, std::string_view noun, std::string_view command) {
  return html("<p class='left-out'>Left out: {}. See <code>jobcache {}</code>.</p>",
              counted(count, concat("more ", noun)), command);
}

Html excerpt(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
  if (text.empty()) return {};
  if (text.size() <= kExcerptStart + kExcerptEnd) return html("<pre>{}</pre>", text);
  return html("<pre>{}\n<i>Left out: {}.</i>\n{}</pre>", cut_to_bytes(text, kExcerptStart),
              size_text(static_cast<int64_t>(text.size() - kExcerptStart - kExcerptEnd)),
              last_bytes(text, kExcerptEnd));
}

Html diff_excerpt(std::string_view text) {
  constexpr std::string_view kEmptyHeader = "--- \n+++ \n";
  if (text.starts_with(kEmptyHeader)) text.remove_prefix(kEmptyHeader.size());
  const std::string kept = cut_to_bytes(text, kLongestDiff);
  Html lines;
  for (std::string_view line : split(kept, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines += line.starts_with('+')   ? html("<ins>{}\n</ins>", line)
             : line.starts_with('-') ? html("<del>{}\n</del>", line)
                                     : html("{}\n", line);
  }
  if (text.size() > kLongestDiff) {
    lines +=
        html("<i>Left out: {}.</i>", size_text(static_cast<int64_t>(text.size() - kLongestDiff)));
  }
  return text.empty() ? Html() : html("<pre>{}</pre>", lines);
}

Html meter(double from, double to) {
  return html(
      "<svg class='meter' aria-hidden='true'><rect x='{}%' width='{}%' height='100%'/></svg>",
      std::min(100 * from, 97.0), std::max(100 * (to - from), 3.0));
}

Html tile(const Source& source, std::string_view tone, int64_t count, std::string_view label,
          std::string_view url) {
  const Html text = html("<b>{}</b>{}", with_commas(count), label);
  if (count == 0) tone = "idle";
  const bool leads_on = count > 0 && !url.empty() && (url.starts_with('#') || !source.saved);
  return leads_on ? html("<a class='{}' href='{}'>{}</a>", tone, url, text)
                  : html("<div class='{}'>{}</div>", tone, text);
}

Html section(std::string_view id, std::string_view title, std::string_view about,
             const Html& body) {
  if (body.empty()) return {};
  return html("<section id='{}'><h2>{}</h2><p>{}</p>\n{}</section>\n", id, title, with_code(about),
              body);
}

Html none(std::string_view sentence) { return html("<p class='none'>{}</p>", sentence); }

Html table(std::string_view headings, const Html& rows) {
  Html head;
  for (const std::string_view heading : split(headings, ',')) {
    head += heading.starts_with('#') ? html("<th class='number'>{}</th>", heading.substr(1))
                                     : html("<th>{}</th>", heading);
  }
  return html(
      "<div class='scroll' tabindex='0'><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody>"
      "</table></div>",
      head, rows);
}

Html tabs(const Source& source, std::string_view name,
          std::initializer_list<std::string_view> all) {
  const std::string_view chosen = source[name].empty() ? *all.begin() : source[name];
  if (std::ranges::count(all, chosen) == 0) {
    const std::vector<std::string> choices(all.begin(), all.end());
    throw Error(Error::kInvalid,
                concat(name, " is one of ", join(choices, ", "), ", not ", in_quotes(chosen)));
  }
  Html links;
  for (const std::string_view value : all) {
    links += html("<a href='{}'{}>{}</a>", source.url_with(name, value),
                  value == chosen ? html(" aria-current='true'") : "", value);
  }
  return html("<p class='tabs'>{}</p>", links);
}

Html names(const Source& source, std::span<const std::string> minions, size_t count) {
  const size_t room = source.saved ? kSavedBytesOfNames : kServedBytes / 3;
  Html all;
  size_t shown = 0;
  while (shown < minions.size() && all.size() < room) {
    all += html("<li>{}</li> ", source.minion_link(minions[shown++]));
  }
  if (count > shown) all += html("<li class='rest'>and {} more</li>", with_commas(count - shown));
  return html("<ul class='names'>{}</ul>", all);
}

size_t page_start(const Source& source, std::string_view noun, size_t count) {
  const size_t asked =
      std::strtoul(std::string(source[concat("from-", noun)]).c_str(), nullptr, 10);
  return asked < count ? asked : 0;
}

Html pager(const Source& source, const Shown& shown) {
  const auto& [noun, begin, end, count, a_page, anchor] = shown;
  if (end - begin == count) return {};
  const auto turn = [&](bool possible, size_t to, std::string_view label) {
    const std::string url = source.url_with(concat("from-", shown.noun), std::to_string(to));
    return possible ? source.link(concat(url, shown.anchor), label) : Html();
  };
  return html("<p class='pager'><span>{} to {} of {}</span>{}{}</p>", with_commas(begin + 1),
              with_commas(end), anchor.empty() ? counted(count, noun) : with_commas(count),
              turn(begin > 0, begin - std::min(begin, a_page), "Previous"),
              turn(end < count, end, "Next"));
}

Html paged(const Source& source, const List& list, size_t a_page) {
  if (source.saved) return all_that_fits(list);
  const size_t begin = page_start(source, list.noun, list.count);
  Items items = items_of(list, begin, a_page, kServedBytes);
  return items.markup += pager(source, {list.noun, begin, items.end, list.count, a_page});
}

Html first_few(const Source& source, const List& list, size_t few, std::string_view url) {
  if (source.saved) return all_that_fits(list);
  const Items items = items_of(list, 0, few, kServedBytes / 2);
  if (items.end == list.count) return items.markup;
  return html("{}<p class='pager'>{}</p>", items.markup,
              source.link(url, concat("All ", counted(list.count, list.noun))));
}

}  // namespace jobcache::cli::console
