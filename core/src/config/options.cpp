#include <algorithm>
#include <iterator>
#include <jobcache/files.hpp>
#include <jobcache/options.hpp>
#include <map>

#include "base/json.hpp"
#include "base/secret_url.hpp"
#include "base/store_url.hpp"
#include "base/text.hpp"
#include "config/setting.hpp"
#include "privacy/texts.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

constexpr std::string_view kSettingPrefix = "jobcache.";
constexpr int64_t kLargestReturn = 500'000'000;  // Redis takes no more in one value.
constexpr int64_t kDeepest = 2048;

struct Key {
  std::string_view name;
  void (*set)(Options&, const Setting&);
};

void set_group(Options& options, const Setting& setting) {
  try {
    plugin::Folder("/", setting.text(), false);
  } catch (const plugin::Failure&) {
    throw setting.wrong("a group of this machine");
  }
  options.group = setting.text();
}

// The sound items stay in force.
void set_plugin_dirs(Options& options, const Setting& setting) {
  options.plugin_dirs = setting.texts();
  const auto is_relative = [](const std::string& folder) { return !folder.starts_with('/'); };
  if (std::erase_if(options.plugin_dirs, is_relative) > 0) {
    throw setting.wrong("a list of absolute paths");
  }
}

void set_return_size(Options& options, const Setting& setting) {
  const int64_t size = setting.size();
  if (size == 0 || size > kLargestReturn) throw setting.wrong("a size from 1 to 500MB");
  options.limits.return_size = size;
}

void set_spool_size(Options& options, const Setting& setting) {
  if (setting.size() == 0) throw setting.wrong("more than 0 (or set on_outage: fail)");
  options.spool_max_size = setting.size();
}

// An expression may spell a secret, so no error repeats it.
void set_redact_text(Options& options, const Setting& setting) {
  std::vector<std::string> patterns;
  try {
    patterns = setting.texts();
  } catch (const Error&) {
    throw Setting{setting.name}.wrong("a list of regular expressions, each in quotes");
  }
  check_patterns(patterns);
  options.redact_text = std::move(patterns);
}

using S = const Setting&;
constexpr Key kKeys[] = {
    {"url", [](Options& o, S s) { o.url = s.text(); }},
    {"timeout", [](Options& o, S s) { o.timeout = s.duration(); }},
    {"durability",
     [](Options& o, S s) {
       o.power_safe = s.choice({"process", "power"}) == 1;
     }},
    {"group", set_group},
    {"plugin_dirs", set_plugin_dirs},
    {"mirrors", set_mirrors},
    {"on_outage",
     [](Options& o, S s) {
       o.spool_on_outage = s.choice({"spool", "fail"}) == 0;
     }},
    {"write_behind",
     [](Options& o, S s) {
       o.write_behind = static_cast<WriteBehind>(s.choice({"auto", "always", "never"}));
     }},
    {"read_only", [](Options& o, S s) { o.read_only = s.flag(); }},
    {"spool_dir", [](Options& o, S s) { o.spool_dir = s.absolute_path(); }},
    {"spool_max_size", set_spool_size},
    {"rules", [](Options& o, S s) { std::ranges::move(rules_of(s), std::back_inserter(o.rules)); }},
    {"abandon_after", [](Options& o, S s) { o.abandon_after = s.duration(); }},
    {"keep_events", [](Options& o, S s) { o.keep_events = s.retention(); }},
    {"max_size", [](Options& o, S s) { o.max_size = s.size(); }},
    {"secrets",
     [](Options& o, S s) {
       o.mask_secrets = s.choice({"mask", "keep"}) == 0;
     }},
    {"redact", [](Options& o, S s) { o.redact = s.texts(); }},
    {"redact_text", set_redact_text},
    {"max_return_size", set_return_size},
    {"max_id_length",
     [](Options& o, S s) { o.limits.id_length = s.integer(32, JOBCACHE_MAX_NAME); }},
    // These are for `jobcache serve`, which checks them when it starts.
    {"access", [](Options&, S) {}},
    {"salt_api", [](Options&, S) {}},
    {"serve", [](Options&, S) {}},
    {"max_depth", [](Options& o, S s) { o.limits.depth = s.integer(8, kDeepest); }},
};

bool is_given(Value value) { return value && !value.is(Type::kNil); }

// Privacy fails closed, under a misspelt name as much as for a malformed value.
void note_problem(Options& options, std::string_view name, Value value, std::string problem) {
  constexpr std::string_view kRedact[] = {"redact", "redact_text"};
  if (name.starts_with(kRedact[0]) ||
      (value.is(Type::kArray) && !suggestion(name, kRedact).empty())) {
    problem += "; nothing is stored until that is mended";
    options.write_problem = problem;
  }
  constexpr std::string_view kRules[] = {"rules"};
  if (name == kRules[0] || !suggestion(name, kRules).empty()) {
    const std::vector<Rule> meant = withholding_rules_among(value);
    options.rules.insert(options.rules.begin(), meant.begin(), meant.end());
    if (!meant.empty()) problem += "; until then, 'store: outcome' holds wherever it may be meant";
  }
  if (std::ranges::count(options.problems, problem) == 0)
    options.problems.push_back(std::move(problem));
}

// Like `jobcache_url` or `jobcahce.url`, but not Salt's own `job_cache: True`.
bool is_meant_for_us(std::string_view name, Value value) {
  constexpr std::string_view kOurs[] = {"jobcache"};
  const std::string first = lowered(name.substr(0, name.find('.')));
  const bool has_settings = first.size() < name.size() || value.is(Type::kMap);
  const bool has_our_letters = first.find('j') != std::string::npos || first == "obcache";
  return first.starts_with(kOurs[0]) ||
         (has_settings && has_our_letters && !suggestion(first, kOurs).empty());
}

// Our settings by their short names. The flat form wins over the nested one, as in Salt.
std::map<std::string, Value> own_settings(Value config, Options& options) {
  std::map<std::string, Value> settings;
  const Setting nested{"jobcache", config["jobcache"]};
  if (is_given(nested.value) && !nested.value.is(Type::kMap)) {
    throw nested.wrong("a map of settings, like {url: ...}");  // It may well be meant as the URL.
  }
  for (const auto& [key, value] : nested.value.entries()) settings[text_or_json(key)] = value;
  for (const auto& [key, value] : config.entries()) {
    const std::string_view name = key.text();
    if (name.starts_with(kSettingPrefix)) {
      settings[std::string(name.substr(kSettingPrefix.size()))] = value;
    } else if (name != "jobcache" && is_meant_for_us(name, value)) {
      const std::string problem =
          concat("unknown option ", in_quotes(shown_url(name)),
                 "; jobcache's options are written like 'jobcache.url: ...'");
      const size_t mark = name.find_first_of("._-", std::string_view("job_").size());
      note_problem(options, name.substr(mark + 1), value, problem);
      for (const auto& [inner, item] : value.entries())
        note_problem(options, inner.text(), item, problem);
    }
  }
  return settings;
}

void set_own(Options& options, const std::string& name, Value value) {
  const auto* key = std::ranges::find(kKeys, name, &Key::name);
  if (key == std::end(kKeys)) {
    std::vector<std::string_view> names;
    for (const Key& known : kKeys) names.push_back(known.name);
    const std::string hint = suggestion(name, names);
    throw Error(Error::kInvalid,
                concat("unknown option ", in_quotes(concat(kSettingPrefix, shown_url(name))),
                       hint.empty() ? "; docs/configuration.md lists them" : hint));
  }
  if (is_given(value)) key->set(options, {concat(kSettingPrefix, name), value});
}

// As in Salt, the older keep_jobs (hours) counts while keep_jobs_seconds is at its default.
std::optional<Duration> retention_of(Value config) {
  const Setting seconds{"keep_jobs_seconds", config["keep_jobs_seconds"]};
  const Setting hours{"keep_jobs", config["keep_jobs"]};
  std::optional<Duration> keep;
  if (is_given(seconds.value)) keep = seconds.retention();
  if (!is_given(hours.value) || keep.value_or(kDay) != kDay) return keep;
  const double count = hours.value.number().value_or(-1);
  if (!(count >= 0 && count < 1e8)) throw hours.wrong("a number of hours");
  return static_cast<Duration>(count * kHour);
}

}  // namespace

Options Options::from_config(std::string_view json) {
  const std::string bytes = from_json(json);
  const Value config = Value::trusted(bytes);
  if (!config.is(Type::kMap))
    throw Error(Error::kInvalid, "the configuration must be a JSON object");

  Options options;
  const auto noting_problems = [&options](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      options.problems.emplace_back(error.what());
    }
  };
  if (const std::string_view cachedir = config["cachedir"].text(); cachedir.starts_with('/')) {
    options.url = file_url(concat(cachedir, "/jobcache"));
    options.spool_dir = concat(cachedir, "/jobcache-spool");
  }
  options.master = text_or_json(config["id"]);
  noting_problems([&] { options.keep = retention_of(config); });
  for (const auto& [name, flag] : {std::pair("unique_jid", &options.unique_jid),
                                   std::pair("job_cache_store_endtime", &options.list_end_times)}) {
    const Setting setting{name, config[name]};
    if (is_given(setting.value)) noting_problems([&, to = flag] { *to = setting.flag(); });
  }

  for (const auto& [name, value] : own_settings(config, options)) {
    try {
      set_own(options, name, value);
    } catch (const Error& error) {
      if (name == "url") throw;
      note_problem(options, name, value, error.what());
    }
  }
  if (options.url.empty()) {
    throw Error(Error::kInvalid, "no store is named; set jobcache.url, or an absolute cachedir");
  }
  plugin_name_for(options.url);
  add_secrets_of(options.url, options.secrets);
  for (const Mirror& mirror : options.mirrors) {
    add_secrets_of(mirror.url, options.secrets);
    for (const auto& [name, value] : mirror.options)
      add_secret_option(name, value, options.secrets);
  }
  return options;
}

}  // namespace jobcache
