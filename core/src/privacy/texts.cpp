#include "privacy/texts.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <jobcache/error.hpp>
#include <jobcache/url.hpp>
#include <map>

#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "privacy/clues.hpp"
#include "privacy/mask.hpp"

namespace jobcache {
namespace {

constexpr size_t kShortestLoneSecret = 16;

// How the name of a secret ends. `password_file` and `token_ttl` name none.
constexpr std::string_view kSecretEndings[] = {
    "password",  "passphrase", "password_hash", "_passwd",         "_pass",
    ".pass",     "_pwd",       "secret",        "secret_id",       "secret_key",
    "secretkey", "token",      "api_key",       "api-key",         "apikey",
    "auth_key",  "access_key", "authorization", "secret_key_base", "bindpw",
    "rootpw"};
constexpr std::string_view kArgumentEndings[] = {"passwd", "passwords",   "secrets",
                                                 "tokens", "credentials", "pwd"};

// An expression for each clue that a text can have. The one group that takes part is the secret.
std::string pattern_for(Clue clue) {
  const std::string quoted = R"("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\\"[^"\n]*\\")";
  const std::string word = concat("(", quoted, R"(|["']?[^\s"'=][^\s"']*))");
  if (clue == Clue::kUrl) return R"(://[^\s/:@"'\[]*:([^\s/"',]+|[^\s\d/"'][^\s"'@]*)@[\w\[/])";
  if (clue == Clue::kPrivateKey) {
    const std::string label = " [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----";
    // One that was cut short goes on to the end of the text. A diff may show only the last lines.
    return concat("-----BEGIN", label, R"((?:\s|\\|[\w+/]{16})(?s:.*?)(?:-----END)", label, "|$)",
                  R"(|(?:[\w+/=]{40,}\r?\n[-+ ]*)+(?:[\w+/=]+\r?\n[-+ ]*){0,2}-----END)", label);
  }
  if (clue == Clue::kCommand) {
    const std::string start = R"((?:^|[;&|("'\n] ?|sudo |bin/))";
    const std::string options = R"((?: [^\s;&|]+)*?)";
    return concat(start, "mysql(?:dump|admin)?", options, " -p", word,  //
                  R"(|\bcurl)", options, R"( (?:-u ?|--user[ =])["']?[^\s:"']+:([^\s"']+))");
  }
  std::vector<std::string> endings;
  for (const std::string_view ending : kSecretEndings) {
    if (ending != "authorization") endings.push_back(RE2::QuoteMeta(std::string(ending)));
  }
  // Before a colon, "passwd" is a program, a file or a line of nsswitch.conf.
  const std::string key = concat(R"([\w.$-]*(?:)", join(endings, "|"), ")");
  const std::string name = concat("(?:", key, R"(|[\w.-]*passwd))");
  const std::string forms[] = {
      // A line of a configuration file, or of its diff: password: two words
      concat(R"((?m:^)[-+<> \t#]*(?:)", key, ":[ \t]|", name, R"((?:[ \t]+=>?|=[ \t]))[ \t]*()",
             quoted, R"(|[^\s=][^\r\n]*))"),
      concat("[?&]", name, R"(=([^\s&"']+))"),                       // ?token=x&page=2
      concat(R"((?:^|[^\w?&.$-]))", name, "=", word),                // --password=x
      concat(name, R"(\\?["']?[ \t]*=>?[ \t]*()", quoted, ")"),      // 'password' => 'x'
      concat(key, R"(\\?["'][ \t]*:[ \t]*()", quoted, ")"),          // "password": "x"
      concat(R"(\{ ?)", key, ": ?(", quoted, R"(|[^\s,{}]+))"),      // {password: x}
      concat("<", key, R"(>([^<\n]+)</)"),                           // <password>x</password>
      concat(R"(define\( ?["'])", key, R"(["'], ?()", quoted, ")"),  // define("DB_PASSWORD", "x")
      concat(R"((?:^|\s)--(?:password|passphrase|token|api-key) +()", quoted,
             R"(|[^\s"'-][^\s"']*))"),
      concat(R"((?:sshpass +-p *|requirepass +))", word),
      R"((?:with password|encrypted password|identified (?:with \w+ )?by) +('[^'\n]*'))",
      R"(authorization["']?: *["']?(?:bearer|basic|token) +([^\s"']+))",
      R"(\b(?:x|private)-[\w-]*(?:token|api-key): *([^\s"']+))",
      R"(echo ["']?[\w.-]+:([^\s"'|]+)["']? *\| *(?:sudo )?chpasswd)"};
  return concat("(?i)", join(forms, "|"));
}

// Each thread compiles its own, because an RE2 takes locks, which a fork could leave held.
const RE2& compiled(const std::string& pattern, bool for_bytes) {
  thread_local std::map<std::string, RE2> known[2];
  RE2::Options options;
  options.set_log_errors(false);
  if (for_bytes) options.set_encoding(RE2::Options::EncodingLatin1);
  return known[for_bytes].try_emplace(pattern, pattern, options).first->second;
}

const RE2& compiled(Clue clue) {
  thread_local std::array<const RE2*, static_cast<size_t>(Clue::kField)> known{};
  const RE2*& expression = known.at(static_cast<size_t>(clue));
  if (expression == nullptr) expression = &compiled(pattern_for(clue), true);
  return *expression;
}

// Gives `each` the first of a match's first `groups` groups that took part, or else the match.
template <class Each>
void for_each_match(const RE2& expression, int groups, std::string_view text, const Each& each) {
  std::array<re2::StringPiece, 16> parts;
  const int wanted = 1 + std::min(groups, expression.NumberOfCapturingGroups());
  for (size_t at = 0; at < text.size();) {
    if (!expression.Match({text.data(), text.size()}, at, text.size(), RE2::UNANCHORED,
                          parts.data(), wanted)) {
      break;
    }
    re2::StringPiece secret = parts[0];
    for (int group = wanted - 1; group > 0; --group) {
      if (parts[group].data() != nullptr) secret = parts[group];
    }
    each(std::string_view(secret.data(), secret.size()));
    at = parts[0].data() - text.data() + std::max<size_t>(parts[0].size(), 1);
  }
}

std::string_view unquoted(std::string_view value) {
  for (const std::string_view quote : {"\"", "'", "\\\""}) {
    if (value.size() >= 2 * quote.size() && value.starts_with(quote) && value.ends_with(quote))
      return value.substr(quote.size(), value.size() - 2 * quote.size());
  }
  return value;
}

// Slices of `text`, which may overlap.
std::vector<std::string_view> secrets_in_text(std::string_view text, const Options& options,
                                              bool passwords) {
  std::vector<std::string_view> found;
  unsigned tried = 1U << static_cast<int>(Clue::kField);
  for (auto next = find_clue(text, 0); next.at < text.size(); next = find_clue(text, next.at + 1)) {
    const unsigned bit = 1U << static_cast<int>(next.clue);
    if ((tried & bit) != 0 || (!passwords && next.clue != Clue::kPrivateKey)) continue;
    tried |= bit;
    for_each_match(compiled(next.clue), 15, text, [&found](std::string_view secret) {
      if (!is_harmless(unquoted(secret))) found.push_back(unquoted(secret));
    });
  }
  // As UTF-8, \S+ would stop short.
  const bool is_bytes = !options.redact_text.empty() && !is_utf8(text);
  for (const std::string& pattern : options.redact_text) {
    const RE2& expression = compiled(pattern, is_bytes && compiled(pattern, true).ok());
    for_each_match(expression, 1, text, [&found](std::string_view secret) {
      if (secret.find_first_not_of('*') != std::string_view::npos) found.push_back(secret);
    });
  }
  return found;
}

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  std::string out;
  std::string_view rest = text;
  for (size_t at = 0; (at = rest.find(old)) != std::string_view::npos;
       rest.remove_prefix(at + old.size())) {
    out.append(rest.substr(0, at)).append(replacement);
  }
  text = out.append(rest);
}

}  // namespace

std::string lowered(std::string_view text) {
  std::string out(text);
  for (char& letter : out) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return out;
}

bool is_secret_name(std::string_view name, bool of_argument) {
  const std::string lower = lowered(name);
  const auto ends_it = [&](std::string_view ending) {
    if (!lower.ends_with(ending)) return false;
    const size_t start = lower.size() - ending.size();
    return of_argument || start == 0 || lower[start - 1] == '_' || ending[0] == '_' ||
           lower.starts_with("x-") || name[start] != lower[start];  // As in "dbPassword".
  };
  return std::ranges::any_of(kSecretEndings, ends_it) ||
         (of_argument && (lower == "pass" || std::ranges::any_of(kArgumentEndings, ends_it)));
}

bool is_harmless(std::string_view value) {
  constexpr std::string_view kWords[] = {"yes",  "no",   "true",    "false",           "on", "off",
                                         "none", "null", "changed", "updated",         "|",  ">",
                                         "{}",   "[]",   "0",       "xxx-redacted-xxx"};
  const bool is_variable =
      value.starts_with("${") || value.starts_with("$(") || value.starts_with("{{") ||
      (value.starts_with('$') &&
       value.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_", 1) == std::string_view::npos);
  return is_variable || value.find_first_not_of('*') == std::string_view::npos ||
         std::ranges::count(kWords, lowered(value.substr(0, 20))) > 0;
}

std::optional<std::string> masked_text(std::string_view text, const Options& options,
                                       bool passwords) {
  std::optional<std::string> masked;
  std::vector<std::string_view> secrets = secrets_in_text(text, options, passwords);
  std::ranges::sort(secrets, {}, [](std::string_view secret) { return secret.data(); });
  size_t done = 0;
  for (const std::string_view secret : secrets) {
    const size_t start = secret.data() - text.data();
    if (!masked) masked.emplace();
    if (start > done || masked->empty())
      masked->append(text.substr(done, start - done)).append(kMask);
    done = std::max(done, start + secret.size());
  }
  if (masked) masked->append(text.substr(done));
  for (const std::string& secret : options.secrets) {
    if (secret.empty() || (masked ? *masked : text).find(secret) == std::string::npos) continue;
    if (!masked) masked = text;
    const std::string url = masked_own_url(secret);
    replace_all(*masked, secret, url == secret ? kMask : url);
  }
  return masked;
}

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

std::string masked_own_url(std::string_view url) {
  std::string masked = masked_url(url);
  if (masked != url) replace_all(masked, "***", kMask);
  return masked;
}

void add_secrets_of(const std::string& url, std::vector<std::string>& secrets) {
  if (masked_url(url) == url) return;
  secrets.insert(secrets.begin(), url);  // Before its parts.
  for (const std::string_view password : passwords_in(url)) {
    add_secret_option("password", std::string(password), secrets);
    add_secret_option("password", plugin::percent_decoded(password), secrets);
  }
}

void add_secret_option(std::string_view name, const std::string& value,
                       std::vector<std::string>& secrets) {
  const std::string globs[] = {"*auth*", "*token*", "*pass*", "*secret*", "*key*"};
  if (value.size() >= kShortestLoneSecret && any_glob_matches(globs, lowered(name)) &&
      std::ranges::count(secrets, value) == 0) {
    secrets.push_back(value);
  }
}

}  // namespace jobcache
