#include "report/findings.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace jobcache::cli::report {
namespace {

constexpr size_t kMostFindings = 1000;
constexpr size_t kVariantsKept = 8;
constexpr size_t kVariantsShown = 3;

}  // namespace

void Finding::add(const Minions& who, std::string_view text, bool is_diff) {
  count += who.size();
  const size_t hash = std::hash<std::string_view>()(text);
  auto same = std::ranges::find(variants, hash, &Variant::hash);
  if (same == variants.end() && variants.size() < kVariantsKept) {
    same = variants.insert(same, {hash, excerpt(text, is_diff)});
  }
  Minions& minions = same == variants.end() ? others : same->minions;
  minions.insert(minions.end(), who.begin(), who.end());
}

Html Finding::variants_html(const Grid& grid) const {
  std::multimap<size_t, const Variant*, std::greater<>> commonest;
  for (const Variant& variant : variants) commonest.emplace(variant.minions.size(), &variant);
  Html all;
  Minions rest = others;
  size_t shown = 0;
  for (const auto& [size, variant] : commonest) {
    if (shown++ < kVariantsShown) {
      all += html("{}{}", grid.names(variant->minions), variant->text);
    } else {
      rest.insert(rest.end(), variant->minions.begin(), variant->minions.end());
    }
  }
  if (rest.empty()) return all;
  return html("{}{}{}", all, grid.names(rest),
              left_out(concat("other texts, from ", counted(std::ssize(rest), "minion")),
                       "show JID MINION"));
}

Finding* Findings::find_or_add(const Key& key) {
  if (all_.size() < kMostFindings || all_.contains(key)) return &all_[key];
  ++refused_;
  return nullptr;
}

std::vector<std::pair<const Findings::Key, Finding>*> Findings::worst_first() {
  std::vector<std::pair<const Key, Finding>*> sorted;
  sorted.reserve(all_.size());
  for (auto& entry : all_) sorted.push_back(&entry);
  std::ranges::stable_sort(sorted, [](const auto* a, const auto* b) {
    return std::tie(a->second.is_consequence, b->second.count) <
           std::tie(b->second.is_consequence, a->second.count);
  });
  return sorted;
}

}  // namespace jobcache::cli::report
