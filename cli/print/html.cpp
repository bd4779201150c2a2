#include "print/html.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <embedded_files.hpp>
#include <jobcache/cache.hpp>

#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::cli {
namespace {

std::string_view asset(std::string_view name) {
  return name.empty() ? "" : std::ranges::find(kEmbeddedFiles, name, &EmbeddedFile::name)->text;
}

}  // namespace

Html::Html(std::string_view text) {
  while (!text.empty()) {
    const std::string_view next = take_character(text).bytes;
    const char byte = next[0];
    if (std::string_view("<>&\"'").find(byte) != std::string_view::npos) {
      markup_ += concat("&#", static_cast<int>(byte), ";");
    } else if ((byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\t') {
      markup_ += byte;
    } else if (next == "\uFFFE" || next == "\uFFFF") {  // Well-formed UTF-8, but not XML.
      markup_ += next == "\uFFFE" ? "\\ufffe" : "\\uffff";
    } else {
      markup_ += printable(next);
    }
  }
}

Html::Html(double number) {
  char digits[32];
  std::snprintf(digits, sizeof digits, "%.10g", std::round(number * 100) / 100);
  markup_ = digits;
}

Html::Html(Pattern pattern, std::initializer_list<Html> values) {
  std::string_view rest = pattern.text;
  for (const Html& value : values) {
    const size_t gap = rest.find("{}");
    if (gap == std::string_view::npos) break;
    markup_.append(rest.substr(0, gap)).append(value.markup_);
    rest.remove_prefix(gap + 2);
  }
  markup_ += rest;
}

std::string html_page(std::string_view title, const Html& body, std::string_view css,
                      std::string_view script) {
  return concat(
      "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
      "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; img-src data:; "
      "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
      "<link rel='icon' href='data:,'>\n<title>",
      Html(title).markup(), "</title>\n<style>\n", asset("page.css"), asset(css),
      "</style>\n<main>\n", body.markup(), "\n</main>\n<footer>Made by jobcache ", version(),
      " at ", iso_time(system_time()).substr(0, 19), "Z. All times are UTC.</footer>\n<script>\n",
      asset(script), "</script>\n</html>\n");
}

}  // namespace jobcache::cli
