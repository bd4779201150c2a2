#include "doctor/returner_names.hpp"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>

#include "base/text.hpp"
#include "privacy/texts.hpp"

namespace jobcache {
namespace {

// Ours, and those that Salt 3006 to 3008 bring along.
constexpr std::string_view kKnownReturners =
    "jobcache appoptics carbon cassandra_cql couchbase couchdb elasticsearch etcd highstate "
    "influxdb kafka librato local local_cache mattermost memcache mongo multi_returner mysql "
    "nagios_nrdp odbc pgjsonb postgres postgres_local_cache pushover rawfile_json redis salt_cache "
    "sentry slack slack_webhook sms smtp splunk sqlite3 syslog telegram xmpp zabbix";

// Globs for where a site's own returners and Salt's extensions are.
std::vector<std::string> returner_folders(Value config) {
  std::vector<std::string> folders = config["returner_dirs"].texts();
  std::vector<std::string> trees = config["module_dirs"].texts();
  trees.insert(trees.end(), {std::string(config["extension_modules"].text()),
                             concat(config["cachedir"].text(), "/extmods"),
                             "/opt/saltstack/salt/extras-*/saltext/*",
                             "/usr/{,local/}lib/python3*/*-packages/saltext/*"});
  for (const std::string& tree : trees) {
    if (!tree.empty()) folders.push_back(tree + "/returners");
  }
  return folders;
}

bool is_returner_named(const std::filesystem::path& file, std::string_view name) {
  std::ifstream source(file);
  for (std::string line; std::getline(source, line);) {
    if (!line.starts_with("__virtualname__")) continue;
    std::ranges::replace(line, '\'', '"');
    if (line.find(concat("\"", name, "\"")) != std::string::npos) return true;
  }
  return file.stem() == name;
}

bool is_installed(std::string_view name, Value config) {
  for (const std::string& folder : returner_folders(config)) {
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
    glob((folder + "/*.py").c_str(), GLOB_BRACE, nullptr, &found);
    const auto has_name = [name](const char* file) { return is_returner_named(file, name); };
    if (std::any_of(found.gl_pathv, found.gl_pathv + found.gl_pathc, has_name)) return true;
  }
  return false;
}

}  // namespace

std::vector<Diagnosis> check_returner_names(const Options& options, Value config) {
  const std::vector<std::string_view> known = split(kKnownReturners, ' ');
  std::vector<Diagnosis> findings;
  const auto check = [&](std::string_view name, std::string_view effect) {
    if (name.empty() || std::ranges::count(known, name) > 0 || is_installed(name, config)) return;
    const std::string hint = suggestion(lowered(name), known);
    findings.push_back(
        {"config", Diagnosis::kWarning,
         concat("Salt seems to have no returner ", in_quotes(name), ", so ", effect,
                hint.empty() ? "; correct the name, or run 'salt-run saltutil.sync_returners'"
                             : hint)});
  };
  if (!config["event_return"].boolean()) {
    for (const std::string& name : config["event_return"].texts())
      check(name, "event_return stores no event there");
  }
  constexpr std::string_view kScheme = "returner://";
  for (const Mirror& mirror : options.mirrors) {
    if (mirror.url.starts_with(kScheme))
      check(mirror.url.substr(kScheme.size()), "its returner:// mirror gets nothing");
  }
  return findings;
}

}  // namespace jobcache
