#include "serve/settings.hpp"

#include <algorithm>
#include <cctype>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "serve/http_client.hpp"

namespace jobcache::cli {
namespace {

// A map of settings. No error repeats a value, which may be a token in the wrong place.
class Section {
 public:
  Section(std::string name, Value map, const std::vector<std::string_view>& keys)
      : name_(std::move(name)), map_(map) {
    if (map && !map.is(Value::Type::kMap)) throw wrong("", "a map of settings");
    for (const auto& [key, value] : map.entries()) {
      if (std::ranges::count(keys, key.text()) > 0) continue;
      const std::vector<std::string> known(keys.begin(), keys.end());
      throw Error(Error::kInvalid,
                  concat(name_, " has the unknown key ", in_quotes(text_or_json(key)),
                         "; it takes ", join(known, ", ")));
    }
  }

  Error wrong(std::string_view key, std::string_view expected) const {
    return {Error::kInvalid, concat(name_, key.empty() ? "" : ": ", key, " must be ", expected)};
  }

  void read(std::string_view key, std::string& text) const {
    if (!map_[key]) return;
    if (!map_[key].is_text() || map_[key].text().empty()) throw wrong(key, "text");
    text = map_[key].text();
  }

  void read(std::string_view key, std::vector<std::string>& texts) const {
    const Value value = map_[key];
    bool right = !value || value.is_text() || value.size() > 0;
    for (const Value item : value.items()) right = right && item.is_text();
    if (!right || value.is(Value::Type::kMap)) throw wrong(key, "text, or a list of texts");
    texts = value.texts();
  }

  void read(std::string_view key, bool& flag) const {
    if (map_[key] && !map_[key].boolean()) throw wrong(key, "True or False");
    flag = map_[key].boolean().value_or(flag);
  }

  void read(std::string_view key, Duration& duration) const {
    if (map_[key]) duration = parse_duration(text_or_json(map_[key])).value_or(0);
    if (duration <= 0 || duration > 365 * kDay)
      throw wrong(key, "a duration such as 30s, 5m or 8h");
  }

 private:
  std::string name_;
  Value map_;
};

// The flat form wins over the nested one, as for every other setting.
Value setting_in(Value config, std::string_view name) {
  const Value flat = config[concat("jobcache.", name)];
  const Value value = flat ? flat : config["jobcache"][name];
  return value.is(Value::Type::kNil) ? Value() : value;
}

void make_lower(std::string& text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter & 0xFF));
}

AccessEntry entry_from(Value given, const std::vector<AccessEntry>& earlier) {
  const Section section(concat("grant ", earlier.size() + 1, " of jobcache.access"), given,
                        {"minions", "results", "name", "token_sha256", "users"});
  AccessEntry entry;
  bool results = false;
  if (given["minions"].size() > 0 || given["minions"].is_text())
    section.read("minions", entry.grant.minions);
  section.read("results", results);
  section.read("name", entry.name);
  section.read("token_sha256", entry.token_sha256);
  section.read("users", entry.users);
  if (results) entry.grant.results = entry.grant.minions;
  make_lower(entry.token_sha256);

  if (entry.grant.minions.empty()) throw section.wrong("minions", "given, such as ['web*']");
  const std::string& digest = entry.token_sha256;
  if (digest.empty() == entry.users.empty() || (!digest.empty() && entry.name.empty())) {
    throw section.wrong("", "either for a name with a token_sha256, or for users");
  }
  if (digest.empty()) return entry;
  if (digest.size() != 64 || digest.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw section.wrong("token_sha256", "the 64 digits that `jobcache new-token` prints");
  }
  for (const AccessEntry& other : earlier) {
    if (other.token_sha256 == digest && other.name != entry.name) {
      throw section.wrong("token_sha256", "another than that of " + in_quotes(other.name));
    }
  }
  return entry;
}

SaltApi salt_api_from(Value given) {
  SaltApi api;
  if (given.is_text()) {
    api.url = given.text();
  } else {
    const Section section("jobcache.salt_api", given, {"url", "eauth", "ca_file"});
    section.read("url", api.url);
    section.read("eauth", api.eauth);
    section.read("ca_file", api.ca_file);
  }
  if (given) check_private_url(api.url, "the URL of jobcache.salt_api");
  while (api.url.ends_with('/')) api.url.pop_back();
  return api;
}

}  // namespace

ServeSettings serve_settings(Value config) {
  ServeSettings settings;
  const Section serve("jobcache.serve", setting_in(config, "serve"),
                      {"listen", "tls_cert", "tls_key", "tls_by_proxy", "user_header", "session",
                       "request_timeout"});
  serve.read("listen", settings.listen);
  serve.read("tls_cert", settings.tls_cert);
  serve.read("tls_key", settings.tls_key);
  serve.read("tls_by_proxy", settings.tls_by_proxy);
  serve.read("user_header", settings.user_header);
  serve.read("session", settings.session);
  serve.read("request_timeout", settings.request_timeout);
  make_lower(settings.user_header);
  if (settings.tls_cert.empty() != settings.tls_key.empty()) {
    throw serve.wrong("tls_cert and tls_key", "given together");
  }

  settings.salt_api = salt_api_from(setting_in(config, "salt_api"));
  if (const Value list = setting_in(config, "access")) {
    if (!list.is(Value::Type::kArray)) {
      throw Error(Error::kInvalid, "jobcache.access must be a list of grants; see docs/access.md");
    }
    std::vector<AccessEntry>& entries = settings.access.emplace();
    for (const Value item : list.items()) entries.push_back(entry_from(item, entries));
  }
  return settings;
}

}  // namespace jobcache::cli
