// Whether a master's settings make Salt use jobcache, and use it as meant.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <jobcache/setup.hpp>

#include "base/json.hpp"
#include "base/store_url.hpp"
#include "base/text.hpp"
#include "doctor/examination.hpp"
#include "doctor/returner_names.hpp"
#include "mirrors/outlets.hpp"

namespace jobcache {
namespace {

bool has_our_module(const std::string& folder) {
  return access((folder + "/jobcache.py").c_str(), F_OK) == 0;
}

// A wheel holds the installation inside the Python package; otherwise it is the other way round.
bool is_wheel() { return has_our_module(own_plugin_folder() + "/../../saltext/returners"); }

// Salt finds such a wheel by its entry point.
bool is_among_pythons_packages() {
  const std::string own = own_plugin_folder();
  return is_wheel() &&
         (own.find("-packages/") != std::string::npos || own.find("/extras-") != std::string::npos);
}

// As Python would take it.
bool is_truthy(Value value) {
  return value.boolean().value_or(value.number().value_or(0) != 0 || !value.text().empty() ||
                                  value.size() > 0);
}

// A map, or a list of names and of maps, of which Salt reads only the first key.
bool starts_our_engine(Value engines) {
  for (const Value item : engines.items()) {
    const Value::Entry first = *item.entries();
    if (item.text() == "jobcache" || first.first.text() == "jobcache" ||
        first.second["engine_module"].text() == "jobcache")
      return true;
  }
  return static_cast<bool>(engines["jobcache"]);
}

void check_module_folders(Value config, std::vector<Diagnosis>& findings) {
  for (const auto& [setting, kind] : {std::pair("returner_dirs", "returners"),
                                      {"runner_dirs", "runners"},
                                      {"engines_dirs", "engines"}}) {
    if (config[setting] && !config[setting].is(Value::Type::kArray)) {
      findings.push_back(
          {"config", Diagnosis::kProblem, concat(setting, " must be a list, even of one folder")});
      continue;
    }
    bool found = is_among_pythons_packages();
    for (const std::string& folder : config[setting].texts()) {
      found = found || has_our_module(folder);
      if (has_our_module(folder) || !folder.ends_with(concat("/jobcache/saltext/", kind))) continue;
      findings.push_back({"config", Diagnosis::kProblem,
                          concat(setting, " names ", printable(folder),
                                 ", which is gone; run 'jobcache salt-config' again")});
    }
    if (found) continue;
    findings.push_back({"config", Diagnosis::kWarning,
                        concat("no folder in ", setting,
                               " holds jobcache; unless the wheel is installed in Salt's Python, "
                               "add what 'jobcache salt-config' prints")});
  }
}

void check_salts_settings(Value config, std::vector<Diagnosis>& findings) {
  const auto say = [&](Diagnosis::Status status, const auto&... words) {
    findings.push_back({"config", status, concat(words...)});
  };
  const Value external = config["ext_job_cache"];
  if (config["master_job_cache"].text() != "jobcache" && external.text() != "jobcache") {
    say(Diagnosis::kProblem, "master_job_cache is ",
        in_quotes(text_or_json(config["master_job_cache"])),
        "; set it to jobcache, as 'jobcache salt-config' does");
  }
  if (is_truthy(external) && external.text() != "jobcache") {
    say(Diagnosis::kProblem, "ext_job_cache is ", in_quotes(text_or_json(external)),
        ", so Salt gives jobcache no returns and every minion shows as missing; remove it");
  }
  if (config["job_cache"] && !is_truthy(config["job_cache"])) {
    say(Diagnosis::kWarning, "job_cache is off, so Salt stores no returns; set it to True");
  }
  if (std::ranges::count(config["disable_returners"].texts(), "jobcache") > 0) {
    say(Diagnosis::kProblem, "disable_returners names jobcache; take it out");
  }
  if (config["jobcache.url"].is(Value::Type::kNil) ||
      config["jobcache"]["url"].is(Value::Type::kNil)) {
    say(Diagnosis::kWarning,
        "jobcache.url is empty, so jobs go to the default store; if it is an sdb:// value, the "
        "look-up found nothing");
  }
  if (!starts_our_engine(config["engines"])) {
    say(Diagnosis::kWarning,
        "engines does not list jobcache, so nothing works in the background; add the item '- "
        "jobcache: {}'");
  }
  if (is_among_pythons_packages()) {
    say(Diagnosis::kWarning,
        "jobcache is installed among Python's own packages, so an upgrade of Salt can drop it, and "
        "then the master can publish nothing; install the .deb or the .rpm, or the wheel with 'pip "
        "install --no-deps --target /opt/jobcache', and run its 'salt-config'");
  }
  check_module_folders(config, findings);
}

}  // namespace

std::string salt_modules_folder() {
  const std::filesystem::path own = own_plugin_folder();
  return (own / (is_wheel() ? "../../saltext" : "python/jobcache/saltext")).lexically_normal();
}

std::optional<std::string> problem_with(const Mirror& mirror, const Options& options) {
  try {
    LogLines warnings;
    std::optional<Store> store;
    load_mirror(mirror, options, warnings, store);
    if (store && store->plugin().is_sink()) store->exists();  // Opening it checks its URL.
  } catch (const Error& error) {
    if (error.code() == Error::kInvalid) return error.what();
  }
  return std::nullopt;
}

std::vector<Diagnosis> check_settings(const Options& options, std::string_view config) {
  std::vector<Diagnosis> findings;
  for (const std::string& problem : options.problems)
    findings.push_back({"config", Diagnosis::kProblem, problem});
  try {
    if (!options.url.empty()) Cache({.url = options.url, .plugin_dirs = options.plugin_dirs});
  } catch (const Error& error) {
    findings.push_back({"plugin", Diagnosis::kProblem, error.what()});
  }
  for (const Mirror& mirror : options.mirrors) {
    if (const auto problem = mirror.problem.empty() ? problem_with(mirror, options) : std::nullopt)
      findings.push_back({"mirror", Diagnosis::kProblem, "a mirror cannot be used: " + *problem});
  }
  if (config.empty()) return findings;
  const Value settings = Value::checked(config, "the configuration");
  check_salts_settings(settings, findings);
  std::ranges::move(check_returner_names(options, settings), std::back_inserter(findings));
  return findings;
}

}  // namespace jobcache
