#include "privacy/masking.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <jobcache/error.hpp>
#include <map>
#include <set>

#include "base/packer.hpp"
#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "privacy/credentials.hpp"

namespace jobcache {
namespace {

constexpr size_t kShortestLoneSecret = 16;
constexpr std::string_view kIdentifying[] = {"jid",     "id",      "fun",   "tgt",
                                             "Minions", "minions", "_stamp"};

// Each thread compiles its own, because an RE2 takes locks, which a fork could leave held.
const RE2& compiled(const std::string& pattern, bool for_bytes) {
  thread_local std::map<std::string, RE2> known[2];
  RE2::Options options;
  options.set_log_errors(false);
  if (for_bytes) options.set_encoding(RE2::Options::EncodingLatin1);
  return known[for_bytes].try_emplace(pattern, pattern, options).first->second;
}

// The start and the end of each match, or of its first group if that took part.
std::vector<std::pair<size_t, size_t>> matches_in(std::string_view text,
                                                  std::span<const std::string> patterns) {
  std::vector<std::pair<size_t, size_t>> found;
  const bool is_bytes = !patterns.empty() && !is_utf8(text);  // As UTF-8, \S+ would stop short.
  for (const std::string& pattern : patterns) {
    const RE2& expression = compiled(pattern, is_bytes && compiled(pattern, true).ok());
    const int wanted = expression.NumberOfCapturingGroups() > 0 ? 2 : 1;
    re2::StringPiece parts[2];
    for (size_t at = 0; at < text.size();) {
      if (!expression.Match({text.data(), text.size()}, at, text.size(), RE2::UNANCHORED, parts,
                            wanted))
        break;
      const re2::StringPiece secret = parts[1].data() != nullptr ? parts[1] : parts[0];
      const size_t start = secret.data() - text.data();
      if (!secret.empty()) found.emplace_back(start, start + secret.size());
      at = parts[0].data() - text.data() + std::max<size_t>(parts[0].size(), 1);
    }
  }
  std::ranges::sort(found);
  return found;
}

Change retexted(Value value, const std::string& text) {
  if (text == value.text()) return std::nullopt;
  return (value.is(Value::Type::kBinary) ? Packer().binary(text) : Packer().string(text)).take();
}

// A state's key keeps its four parts, whatever a pattern would swallow.
std::string masked_key(std::string_view key, const Options& options) {
  std::string masked;
  for (size_t end = 0; (end = key.find("_|-")) != std::string_view::npos;
       key.remove_prefix(end + 3)) {
    masked += masked_text(key.substr(0, end), options) + "_|-";
  }
  return masked + masked_text(key, options);
}

Change mask_texts(Value value, const Options& options, bool top_level) {
  if (value.is_text()) return retexted(value, masked_text(value.text(), options));
  Splice splice(value);
  for (const Value item : value.items()) splice.replace(item, mask_texts(item, options, false));
  std::set<std::string> masked_keys;
  for (const auto& [key, item] : value.entries()) {
    if (top_level && std::ranges::count(kIdentifying, key.text()) > 0) continue;
    if (key.is_text() && !top_level) {
      // Keys that differed only in a secret stay distinct, or a reader would drop all but one.
      std::string name = masked_key(key.text(), options);
      while (name != key.text() && !masked_keys.insert(name).second)
        name.insert(name.find('*'), "*");
      splice.replace(key, retexted(key, name));
    }
    splice.replace(item, mask_texts(item, options, false));
  }
  return splice.take();
}

Change mask_setting(std::string_view name, Value value) {
  if (name == "redact_text" || name == "options") return Packer().string(kMask).take();
  if (name != "url" && name != "mirrors") return std::nullopt;
  if (value.is_text()) return retexted(value, masked_url(value.text()));
  return edit_values(
      value, [](Value key, Value item) { return mask_setting(key ? key.text() : "url", item); });
}

}  // namespace

void check_patterns(std::span<const std::string> patterns) {
  for (size_t i = 0; i < patterns.size(); ++i) {
    const RE2& expression = compiled(patterns[i], false);
    if (expression.ok()) continue;
    const std::string_view cause = expression.error();  // After a colon, it quotes the pattern.
    throw Error(Error::kInvalid,
                concat("item ", i + 1,
                       " of jobcache.redact_text is no regular expression in RE2's syntax: ",
                       cause.substr(0, cause.find(':'))));
  }
}

void add_secrets_of(const std::string& url, std::vector<std::string>& secrets) {
  if (masked_url(url) == url) return;
  secrets.insert(secrets.begin(), url);  // Before its parts.
  for (std::string& secret : secrets_in(url)) {
    if (secret.size() >= kShortestLoneSecret && std::ranges::count(secrets, secret) == 0)
      secrets.push_back(std::move(secret));
  }
}

void add_secret_option(std::string_view name, const std::string& value,
                       std::vector<std::string>& secrets) {
  const std::string globs[] = {"*[Aa]uth*", "*[Tt]oken*", "*[Pp]ass*", "*[Ss]ecret*", "*[Kk]ey*"};
  if (value.size() >= kShortestLoneSecret && any_glob_matches(globs, name))
    secrets.push_back(value);
}

Change without_own_settings(Value message) {
  constexpr std::string_view kFlat = "jobcache.";
  if (!holds_text(message, "jobcache")) return std::nullopt;
  return edit_values(message, [&](Value key, Value value) {
    if (key.text().starts_with(kFlat)) return mask_setting(key.text().substr(kFlat.size()), value);
    if (key.text() != "jobcache" || !(value["url"] || value["mirrors"] || value["redact_text"]))
      return without_own_settings(value);
    return edit_values(value,
                       [](Value name, Value item) { return mask_setting(name.text(), item); });
  });
}

std::string masked_text(std::string_view text, const Options& options) {
  std::string masked;
  size_t done = 0;
  for (const auto& [start, end] : matches_in(text, options.redact_text)) {
    if (start > done || masked.empty())
      masked.append(text.substr(done, start - done)).append(kMask);
    done = std::max(done, end);
  }
  masked.append(text.substr(done));
  for (const std::string& secret : options.secrets) {
    for (size_t at = 0; !secret.empty() && (at = masked.find(secret, at)) != std::string::npos;) {
      std::string mask = masked_url(secret);
      if (mask == secret) mask = kMask;
      masked.replace(at, secret.size(), mask);
      at += mask.size();
    }
  }
  return masked;
}

Change with_texts_masked(Value message, const Options& options) {
  const auto is_held = [message](const std::string& secret) { return holds_text(message, secret); };
  if (options.redact_text.empty() && std::ranges::none_of(options.secrets, is_held))
    return std::nullopt;
  check_patterns(options.redact_text);
  return mask_texts(message, options, true);
}

}  // namespace jobcache
