#include "privacy/mask.hpp"

#include <algorithm>

#include "privacy/splice.hpp"

namespace jobcache {
namespace {

bool stands_for_anything(Value value) {
  const std::string_view text = (value.size() == 1 ? value["ret"] : value).text();  // Of a step.
  return value.text() == kMask || text == kWithheldByRule || text == kWithheldAsSecret ||
         text == kWithheldAsCopy;
}

// Whether `text` has what stands between the masks, in that order.
bool could_be_masked_from(std::string_view masked, std::string_view text) {
  size_t end = masked.find(kMask);
  if (end == std::string_view::npos || !text.starts_with(masked.substr(0, end))) return false;
  for (; end != std::string_view::npos; end = masked.find(kMask)) {
    const size_t at = text.find(masked.substr(0, end));
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + end);
    masked.remove_prefix(std::min(masked.find_first_not_of('*', end), masked.size()));
  }
  return text.ends_with(masked);
}

}  // namespace

bool holds_mask(Value value) {
  // jobcache's own URLs were once stored with three stars.
  return holds_text(value, kMask) || holds_text(value, ":***@") ||
         holds_text(value, "password=***");
}

bool differ_only_in_masks(Value one, Value other) {
  if (one.bytes() == other.bytes()) return true;
  if (stands_for_anything(one) || stands_for_anything(other)) return true;
  if (one.is_text() && other.is_text()) {
    return could_be_masked_from(one.text(), other.text()) ||
           could_be_masked_from(other.text(), one.text());
  }
  if (one.type() != other.type() || one.size() != other.size() || one.size() == 0) return false;
  auto items = other.items();
  for (const Value item : one.items()) {
    if (!differ_only_in_masks(item, *items)) return false;
    ++items;
  }
  auto entries = other.entries();
  for (const auto& [key, value] : one.entries()) {
    if (!differ_only_in_masks(key, (*entries).first) ||
        !differ_only_in_masks(value, (*entries).second)) {
      return false;
    }
    ++entries;
  }
  return true;
}

}  // namespace jobcache
