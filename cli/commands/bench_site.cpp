#include "commands/bench_site.hpp"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::cli {
namespace {

// 0 if the keys cannot be read.
int64_t accepted_minions(Value config) {
  std::string folder(config["cluster_pki_dir"].text());
  if (folder.empty()) {
    folder = config["pki_dir"].is_text() ? config["pki_dir"].text() : "/etc/salt/pki/master";
    const std::string_view root = config["root_dir"].text();
    if (!folder.starts_with(concat(root, "/"))) folder = concat(root, "/", folder);
  }
  const std::unique_ptr<DIR, int (*)(DIR*)> keys(opendir((folder + "/minions").c_str()), closedir);
  int64_t count = 0;
  while (const dirent* key = keys ? readdir(keys.get()) : nullptr) count += key->d_name[0] != '.';
  return count;
}

// The shortest interval at which the master's schedule runs something that names one of these.
std::optional<Duration> scheduled_every(Value config,
                                        std::initializer_list<std::string_view> functions) {
  constexpr std::pair<const char*, Duration> kUnits[] = {
      {"seconds", kSecond}, {"minutes", kMinute}, {"hours", kHour}, {"days", kDay}};
  std::optional<Duration> shortest;
  for (const auto& [name, job] : config["schedule"].entries()) {
    const std::string text = to_json(job);
    const auto is_named = [&](std::string_view function) {
      return text.find(concat("\"", function, "\"")) != std::string::npos;
    };
    if (job["enabled"].boolean() == false || std::ranges::none_of(functions, is_named)) continue;
    double every = 0;
    for (const auto& [unit, worth] : kUnits) every += job[unit].number().value_or(0) * worth;
    if (every >= kSecond && every < shortest.value_or(365 * kDay)) shortest = every;
  }
  return shortest;
}

void take_from(Value config, bench::Site& site) {
  if (const int64_t minions = accepted_minions(config)) site.minions = minions;
  site.workers = config["worker_threads"].integer_or(site.workers);
  const Duration timeout = parse_duration(text_or_json(config["timeout"])).value_or(0);
  if (timeout > 0) site.patience = std::min(timeout, kDay);
  site.highstate_every =
      scheduled_every(config, {"state.apply", "state.highstate"}).value_or(site.highstate_every);
  site.ping_every =
      scheduled_every(config, {"test.ping", "manage.up", "manage.down", "manage.status"})
          .value_or(site.ping_every);
}

}  // namespace

bench::Site site_of(const Setup& setup, const Request& request) {
  bench::Site site{.master = setup.options_for("")};
  if (setup.config_dir() || (setup.is_master_config() && has_master_config(std::nullopt))) {
    take_from(Value::trusted(setup.config().settings), site);
  }
  site.minions = request.count("minions").value_or(site.minions);
  site.workers = request.count("writers").value_or(site.workers);
  site.highstate_every = request.duration("highstate_every").value_or(site.highstate_every);
  site.ping_every = request.duration("ping_every").value_or(site.ping_every);
  site.duration = request.duration("duration");
  site.master.keep = request.duration("keep").value_or(site.master.keep.value_or(kDay));
  site.check();
  return site;
}

}  // namespace jobcache::cli
