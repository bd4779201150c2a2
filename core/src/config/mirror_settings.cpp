// Reads jobcache.mirrors, whose items are URLs or maps.
#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "config/setting.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kMirrorKeys[] = {"url", "name", "options", "when", "send"};
constexpr std::string_view kSendWords[] = {"loads", "returns", "events", "jobs", "minions"};

// A map's keys are joined by dots, and a list repeats its name.
void flatten_options(const std::string& name, Value value, Mirror& mirror) {
  if (value.is(Value::Type::kMap)) {
    for (const auto& [key, inner] : value.entries()) {
      flatten_options(concat(name, name.empty() ? "" : ".", text_or_json(key)), inner, mirror);
    }
  } else if (value.is(Value::Type::kArray)) {
    for (const Value item : value.items()) flatten_options(name, item, mirror);
  } else if (!value.is(Value::Type::kNil)) {
    mirror.options.emplace_back(name, text_or_json(value));
  }
}

unsigned send_of(const Setting& setting) {
  unsigned send = 0;
  for (const std::string& word : setting.texts()) {
    const auto* found = std::ranges::find(kSendWords, word);
    if (found == std::end(kSendWords))
      throw setting.wrong("some of loads, returns, events, jobs, minions");
    send |= 1U << (found - kSendWords);
  }
  if (send == 0) throw setting.wrong("some of loads, returns, events, jobs, minions");
  return send;
}

// No error repeats the URL or an option, either of which may be a secret.
void read_mirror(const Setting& given, Mirror& mirror) {
  const auto part = [&](std::string_view key) {
    return Setting{concat("'", key, "' in ", given.name), given.value[key]};
  };
  if (given.value["name"]) mirror.name = part("name").text();
  if (given.value["options"]) {
    if (!given.value["options"].is(Value::Type::kMap))
      throw Setting{part("options").name}.wrong("a map");
    flatten_options("", given.value["options"], mirror);
  }
  if (given.value["when"]) mirror.send = Mirror::kReturns;
  if (given.value["send"]) mirror.send = send_of(part("send"));
  if (given.value["when"]) mirror.when = conditions_of(part("when"));
  const Rule& when = mirror.when;
  const bool is_of_jobs = !when.functions.empty() || !when.users.empty() || !when.origins.empty();
  if (mirror.send == Mirror::kMinions && is_of_jobs) {
    throw Error(
        Error::kInvalid,
        concat(given.name,
               " sends only 'minions', so its 'when' can have only 'minion' and 'outcome'"));
  }
  for (const auto& [key, value] : given.value.entries()) {
    const std::string name = text_or_json(key);
    if (std::ranges::find(kMirrorKeys, name) != std::end(kMirrorKeys)) continue;
    const std::string hint = suggestion(name, kMirrorKeys);
    throw Error(Error::kInvalid,
                concat(given.name, " has the unknown key ", in_quotes(name),
                       hint.empty() ? "; use url, name, options, when, send" : hint));
  }
}

}  // namespace

void set_mirrors(Options& options, const Setting& setting) {
  std::vector<Value> items;
  for (const Value item : setting.value.items()) items.push_back(item);
  if (!setting.value.is(Value::Type::kArray)) items = {setting.value};

  // The sound items stay in force: one slip must not stop every mirror.
  bool all_have_urls = true;
  for (size_t i = 0; i < items.size(); ++i) {
    const bool is_map = items[i].is(Value::Type::kMap);
    const std::string url((is_map ? items[i]["url"] : items[i]).text());
    if (url.find("://") == std::string::npos) {
      all_have_urls = false;
    } else {
      Mirror mirror{.url = url};
      const std::string name = concat("mirror ", i + 1, " of ", setting.name);
      try {
        if (is_map) read_mirror({name, items[i]}, mirror);
      } catch (const Error& error) {
        options.problems.push_back(mirror.problem = error.what());
      }
      const auto has_its_spool = [&](const Mirror& other) {
        return other.name == mirror.name && (!mirror.name.empty() || other.url == url);
      };
      if (std::ranges::any_of(options.mirrors, has_its_spool)) {
        throw Error(Error::kInvalid, concat(name,
                                            " cannot be told from an earlier one; give it a "
                                            "'name' of its own"));
      }
      options.mirrors.push_back(std::move(mirror));
    }
  }
  if (!all_have_urls) throw Setting{setting.name}.wrong("a list of URLs, or of maps with a 'url'");
}

}  // namespace jobcache
