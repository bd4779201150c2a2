// What the pages are made of. Each part has a bounded size, and says what it leaves out.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "console/page.hpp"
#include "output.hpp"

namespace jobcache::cli::console {

std::string elapsed_text(Duration duration);  // "2.5s", "3m 20s"
std::string brief(std::string_view text);     // The start of its first line.
std::string_view tone_of(Verdict verdict);

Html when(Time time);                       // The script of a live page makes it "3h ago".
Html with_code(std::string_view sentence);  // `This` becomes <code>.
Html pill(std::string_view tone, std::string_view text);
Html left_out(int64_t count, std::string_view noun, std::string_view command);
Html excerpt(std::string_view text);  // Of a long text, the start and the end. Nothing for none.
Html diff_excerpt(std::string_view text);
Html meter(double from, double to);  // A bar between two fractions of its width.

Html tile(const Source& source, std::string_view tone, int64_t count, std::string_view label,
          std::string_view url);
Html section(std::string_view id, std::string_view title, std::string_view about, const Html& body);
Html none(std::string_view sentence);  // Stands in for an empty list.

// `headings` has commas between the columns. One that starts with # is of numbers.
Html table(std::string_view headings, const Html& rows);

// Links that set the query's `name`. The first is chosen when it is not set.
Html tabs(const Source& source, std::string_view name, std::initializer_list<std::string_view> all);

// The first of `count` minions.
Html names(const Source& source, std::span<const std::string> minions, size_t count);

// A list that may be too long for one page.
struct List {
  size_t count = 0;
  std::function<Html(size_t index)> item;
  std::string_view noun;
  std::string command;        // Prints them all.
  std::string_view headings;  // If it is a table.
  std::string_view if_none;
  size_t saved_bytes = 600'000;
};

// The part of a list that a page shows. The query's `from-NOUN` says where it begins.
struct Shown {
  std::string_view noun;
  size_t begin = 0;
  size_t end = 0;
  size_t count = 0;
  size_t a_page = 0;
  std::string anchor;  // "#missing", for a list whose heading names it.
};
size_t page_start(const Source& source, std::string_view noun, size_t count);
Html pager(const Source& source, const Shown& shown);  // Nothing if all is shown.

// A saved page has all that fits. The server gives the page that the query asks for,
Html paged(const Source& source, const List& list, size_t a_page = 50);
// or the first few, and a link to the rest.
Html first_few(const Source& source, const List& list, size_t few, std::string_view url);

}  // namespace jobcache::cli::console
