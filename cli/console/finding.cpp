#include "console/finding.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "console/parts.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kMostTexts = 2;
constexpr size_t kMostStateNames = 12;

// A saved page is filtered in the browser, which needs the names.
size_t most_names(const Source& source) { return source.saved ? 5000 : 8; }

}  // namespace

void Finding::add(const Source& source, const Html& text, std::span<const std::string> minions) {
  auto same = std::ranges::find_if(
      variants, [&](const Variant& variant) { return variant.text.markup() == text.markup(); });
  if (same == variants.end() && variants.size() <= kMostTexts) {
    const Html others = html("<p class='dim'>These differ in detail, and are not shown here.</p>");
    variants.push_back({variants.size() < kMostTexts ? text : others});
    same = variants.end() - 1;
  }
  Variant& variant = same == variants.end() ? variants.back() : *same;
  const auto kept =
      minions.first(std::min(minions.size(), most_names(source) - variant.minions.size()));
  variant.minions.insert(variant.minions.end(), kept.begin(), kept.end());
  variant.count += minions.size();
  count += minions.size();
}

Html Finding::row(const Source& source, const Html& figure, bool open) const {
  Html body;
  size_t listed = 0;
  for (const std::string& name : state_names) {
    if (name.starts_with(kNotShown)) continue;
    if (listed++ < kMostStateNames) body += html("<code>{}</code> ", brief(name));
  }
  if (listed > kMostStateNames) body += concat("and ", listed - kMostStateNames, " more");
  body = listed == 0 || (listed == 1 && state_names.contains(title))
             ? Html()
             : html("<p class='dim'>{} {}</p>", listed == 1 ? "Name:" : "Names:", body);
  size_t added = 0;
  for (Variant variant : variants) {
    std::ranges::sort(variant.minions);
    added += variant.count;
    body += html("<div class='variant'>{}{}</div>", names(source, variant.minions, variant.count),
                 variant.text);
  }
  if (count > added)
    body += html("<p class='dim'>And {}.</p>", counted(count - added, "more minion"));
  return html(
      "<details id='f{}' class='row {}'{}><summary class='head'><span class='what'><b>{}</b> "
      "<span>{}</span> <small>{}</small></span> <span class='figure'>{}</span></summary>{}{}"
      "</details>\n",
      hex(key), tone, open ? " open" : "", brief(title), brief(kind), brief(remark), figure, body,
      footer);
}

Html Finding::share_of(size_t minions) const {
  const double share = static_cast<double>(count) / static_cast<double>(std::max(minions, count));
  return html("{}{}", counted(count, "minion"), meter(0, share));
}

Html error_text(std::string_view error_output, std::string_view comment) {
  return html("{}{}", excerpt(error_output), excerpt(comment));
}

std::string error_line(std::string_view error_output, std::string_view comment) {
  // A command's error comes last.
  std::string text =
      error_output.empty() ? cut_to_bytes(comment, 400) : last_bytes(error_output, 190);
  std::ranges::replace(text, '\n', ' ');
  return brief(text);
}

std::string state_kind(std::string_view function, std::string_view sls) {
  return concat(function, sls.empty() ? "" : " in ", sls);
}

}  // namespace jobcache::cli::console
