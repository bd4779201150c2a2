#include "console/page.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "console/parts.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kMostNotes = 20;

Html banners(const Page& page) {
  Html all;
  if (page.exit == Exit::kUnreachable) {
    all = html(
        "<p class='banner failed'><b>The store is unreachable.</b> This page shows only what this "
        "master still knows, so failures and minions may be left out.</p>");
  }
  const size_t shown = std::min(page.notes.size(), kMostNotes);
  for (const std::string& note : std::span(page.notes).first(shown)) {
    all += html("<p class='banner missing note'>{}.</p>", with_code(cut_to_bytes(note, 500)));
  }
  if (page.notes.size() > shown) all += left_out(page.notes.size() - shown, "note", "status");
  return all;
}

// A saved page has no server to ask, so there the script does the filtering.
Html minion_filter(const Source& source) {
  Html kept;
  for (const auto& [name, value] : source.query) {
    if (name == "minion" || name.starts_with("from-")) continue;
    kept += html("<input type='hidden' name='{}' value='{}'>", name, value);
  }
  const Html notice = !source.is_filtered()
                          ? Html()
                          : html(
                                "<p class='dim aside'>The counts and lists cover only the minions "
                                "that match. {}</p>",
                                source.link(source.url_with("minion", ""), "Show all"));
  return html(
      "<form id='search' role='search'{}>{}<input id='filter' name='minion' type='search' "
      "value='{}' autocomplete='off' spellcheck='false' aria-label='Filter by minion' "
      "placeholder='Filter by minion{}  ( / )'>{}</form>\n",
      source.saved ? " hidden" : "", kept, source["minion"], source.saved ? " or text" : "",
      notice);
}

}  // namespace

bool Source::shows(std::string_view minion) const {
  const std::string_view wanted = (*this)["minion"];
  return minion.find(wanted) != std::string_view::npos || glob_matches(wanted, minion);
}

Html Source::link(std::string_view url, const Html& text) const {
  return saved ? text : html("<a href='{}'>{}</a>", url, text);
}

Html Source::minion_link(std::string_view minion) const {
  return link("/minions/" + url_encoded(minion), brief(minion));
}

Html Source::job_link(std::string_view jid, std::string_view for_minion) const {
  return link(concat("/jobs/", url_encoded(jid),
                     for_minion.empty() ? "" : "?minion=", url_encoded(for_minion)),
              html("<code>{}</code>", brief(jid)));
}

std::string Source::url_with(std::string_view name, std::string_view value) const {
  std::vector<std::string> fields;
  for (const auto& [other, its] : query) {
    if (other == name || other.starts_with("from-") || other == "cursor") continue;
    fields.push_back(concat(url_encoded(other), "=", url_encoded(its)));
  }
  if (!value.empty()) fields.push_back(concat(name, "=", url_encoded(value)));
  return "?" + join(fields, "&");
}

Drawing drawn(const Source& source, Page page) {
  if (page.exit == Exit::kUnreachable) {
    page.headline = "Partial answer: the store is unreachable";
    page.tone = "failed";
    page.proves_success = false;
  }
  return {concat(page.headline, " · ", page.subject),
          html("<div class='{}'><header class='{}'><p class='subject'>{}</p><h1>{}</h1><p>{}</p>"
               "</header>\n<div id='notes'>{}</div><div class='tiles'>{}</div>\n{}{}</div>",
               page.proves_success ? "" : "unproven", page.tone, page.subject, page.headline,
               page.about, banners(page), page.tiles,
               page.filters_minions ? minion_filter(source) : Html(), page.sections)};
}

std::string saved(const Drawing& drawing) {
  return html_page(drawing.title, drawing.body, "console.css", "console.js");
}

}  // namespace jobcache::cli::console
