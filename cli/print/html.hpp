// HTML and XML in which a minion's text stays text, and the page that every report is drawn on.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

namespace jobcache::cli {

// Markup. It can be made only of escaped text and of the program's own literals.
class Html {
 public:
  // A literal, in which each {} stands for a value.
  struct Pattern {
    consteval Pattern(const char* literal) : text(literal) {}
    std::string_view text;
  };

  Html() = default;
  // Any bytes, safe as content and within an attribute's quotes. Line breaks and tabs stay; what
  // XML cannot hold is spelt as printable() spells it.
  Html(std::string_view text);
  Html(const std::string& text) : Html(std::string_view(text)) {}
  Html(const char* text) : Html(std::string_view(text)) {}
  Html(std::integral auto number) : markup_(std::to_string(number)) {}
  Html(double number);  // With at most two decimals: for a coordinate.
  Html(Pattern pattern, std::initializer_list<Html> values);

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  const std::string& markup() const { return markup_; }
  size_t size() const { return markup_.size(); }
  bool empty() const { return markup_.empty(); }

 private:
  std::string markup_;
};

//   html("<td title='{}'>{}</td>", comment, html("<b>{}</b>", 3))
template <class... Values>
Html html(Html::Pattern pattern, const Values&... values) {
  return {pattern, {Html(values)...}};
}

// A whole document that fetches nothing, with `body` as its <main> and page.css as its style. `css`
// and `script` name further files of cli/print/assets.
std::string html_page(std::string_view title, const Html& body, std::string_view css = {},
                      std::string_view script = {});

}  // namespace jobcache::cli
