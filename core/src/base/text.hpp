// Small operations on text that may be any bytes.
#pragma once

#include <cstdint>
#include <jobcache/plugin.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

using plugin::concat;

std::string join(std::span<const std::string> parts, std::string_view separator);

// A separator at the very end starts no further part.
std::vector<std::string_view> split(std::string_view text, char separator);

// Globs as Salt has them (Python's fnmatch): * ? [a-z] [!a-z], with no escape character.
bool glob_matches(std::string_view glob, std::string_view text);
bool any_glob_matches(std::span<const std::string> globs, std::string_view text);

// A byte that is not UTF-8 is a character of its own, numbered among the surrogates as in Python.
struct Character {
  std::string_view bytes;
  char32_t code = 0;
  bool well_formed = false;
};

Character take_character(std::string_view& text);  // Off the front. `text` must not be empty.
bool is_utf8(std::string_view text);
bool is_plain_ascii(std::string_view text);  // With no control character: a byte is a column.

// The start or the end of a text, in whole characters, with "…" where more was.
std::string cut_to_bytes(std::string_view text, size_t size);
std::string last_bytes(std::string_view text, size_t size);

// Safe for a terminal or a log line: control characters (C0, C1, bidirectional overrides) and bytes
// that are not UTF-8 become \n, \xNN and the like.
std::string printable(std::string_view text);

// For messages: printable, cut to a readable length, in single quotes.
std::string in_quotes(std::string_view text);

std::string hex(uint64_t number);         // 16 digits.
std::string with_commas(int64_t number);  // 4,997

// "; did you mean 'x'?" for the nearest of `known`, or nothing if none is near.
std::string suggestion(std::string_view wrong, std::span<const std::string_view> known);

}  // namespace jobcache
