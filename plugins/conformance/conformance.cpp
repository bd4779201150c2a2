#include "conformance/conformance.hpp"

#include <algorithm>
#include <filesystem>
#include <jobcache/url.hpp>

#include "conformance/promises/promises.hpp"

namespace jobcache::conformance {
namespace {

// Only what says where the store is and how it keeps things: a spool or a rule would hide faults.
Options bare(const Options& given) {
  Options options;
  options.url = given.url;
  options.plugin_dirs = given.plugin_dirs;
  options.group = given.group;
  options.power_safe = given.power_safe;
  options.timeout = 30 * kSecond;  // A busy machine breaks no promise.
  options.master = "m1";
  return options;
}

// For what goes before and after the promises, which a short patience is not meant for.
Duration ample(Duration patience) { return std::max(patience, 30 * kSecond); }

std::string new_path_in(const std::string& url) {
  if (url.find(":///") != url.find(':') || url.find(':') == url.npos || url.starts_with(':'))
    return {};
  const std::string path = plugin::Url(url).path;
  std::error_code unknown;
  return std::filesystem::exists(path, unknown) || unknown ? "" : path;
}

Role survey(const Options& options, const PluginOptions& plugin_options, Duration patience) {
  Child surveyor([&]() -> std::string {
    Subject subject(options, plugin_options);
    subject.store().exists();  // A wrong URL is the user's error, not a broken promise.
    if (subject.is_sink()) return "sink";
    for (const Space space : kSpaces) {
      if (subject.store().scan({.space = space, .limit = 1}).empty()) continue;
      throw Error(Error::kInvalid,
                  concat(subject.store().name(), " holds data, which the check would erase; ",
                         "give the URL of a new or empty store"));
    }
    return "store";
  });
  try {
    return surveyor.wait(ample(patience)) == "sink" ? Role::kSink : Role::kStore;
  } catch (const Breach& breach) {
    throw Error(Error::kFailed, concat("the plugin cannot list an empty store: ", breach.what()));
  }
}

}  // namespace

std::vector<Promise> promises(Role role) {
  if (role == Role::kSink) return sink_promises();
  std::vector<Promise> all;
  for (const auto& part : {race_promises(), fact_promises(), query_promises(), feed_promises(),
                           spare_promises(), job_promises(), master_promises()}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

Trial::Trial(const Options& options, Duration patience, PluginOptions plugin_options)
    : options_(bare(options)),
      plugin_options_(std::move(plugin_options)),
      new_path_(new_path_in(options.url)),
      patience_(patience),
      role_(survey(options_, plugin_options_, patience)) {}

Finding Trial::finding_of(Duration patience, void (*check)(Subject&)) const {
  Child child([&] {
    Subject subject(options_, plugin_options_, new_path_);
    try {
      check(subject);
    } catch (const Skip& skip) {
      return std::string(skip.what());
    }
    return std::string();
  });
  try {
    const std::string skipped = child.wait(patience);
    return skipped.empty() ? Finding{} : Finding{.skipped = skipped};
  } catch (const Breach& breach) {
    return {breach.what()};
  } catch (const Error& error) {
    return {contrast("a call", "success", concat("the error: ", error.what()))};
  }
}

Finding Trial::attempt(const Promise& promise) const {
  return finding_of(patience_, promise.check);
}

std::optional<std::string> Trial::empty_the_store() const {
  return finding_of(ample(patience_), [](Subject& subject) { subject.erase_everything(); }).breach;
}

}  // namespace jobcache::conformance
