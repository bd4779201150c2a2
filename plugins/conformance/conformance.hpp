// What every plugin must promise, and the means to hold one to it.
//
// The plugin only ever runs in child processes, so the caller outlives its crashes and hangs.
#pragma once

#include <jobcache/options.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/store.hpp"

namespace jobcache::conformance {

class Subject;

struct Promise {
  std::string_view name;  // A sentence, with underscores for spaces.
  void (*check)(Subject& subject);
};

// A promise was kept if both are empty.
struct Finding {
  std::optional<std::string> breach;   // What was expected and what came.
  std::optional<std::string> skipped;  // Why it could not be tried.
};

enum class Role { kStore, kSink };

// In the order to try them: the first two are about a store that does not exist yet.
std::vector<Promise> promises(Role role);

inline constexpr Duration kPatience = 2 * kMinute;

// Holds the plugin of `options.url` to promises. They erase all that is in the store.
class Trial {
 public:
  // Throws kInvalid if the store holds data, and whatever opening it throws. A plugin that takes
  // longer than `patience` over one promise is taken to hang.
  explicit Trial(const Options& options, Duration patience = kPatience,
                 PluginOptions plugin_options = {});

  Role role() const { return role_; }

  // It needs an empty store, and leaves data in it.
  Finding attempt(const Promise& promise) const;

  // Nothing if the store is empty afterwards; else what went wrong.
  std::optional<std::string> empty_the_store() const;

 private:
  Finding finding_of(Duration patience, void (*check)(Subject&)) const;

  Options options_;
  PluginOptions plugin_options_;
  std::string new_path_;
  Duration patience_;
  Role role_;
};

}  // namespace jobcache::conformance
