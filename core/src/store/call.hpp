// The host's side of one call of a plugin's slot. Only Store uses it.
#pragma once

#include <exception>

#include "store/store.hpp"

namespace jobcache {

// Gathers what the plugin says through the callbacks.
struct Store::Call : jobcache_call {
  explicit Call(Store& owner);

  // Logs the warnings, and throws unless `status` is OK.
  void check(int status);
  // Whether the plugin warned, and does not report losses. Each warning may then be about one.
  bool may_have_skipped() const;

  std::vector<std::string> warnings;
  std::vector<Fact> facts;
  std::vector<Position> jobs;
  FeedPage page{.too_old = true};
  Answer answer;

 private:
  template <class Step>
  static void gather(jobcache_call* call, const Step& step) noexcept;
  std::string safe(const char* message) const;  // For the log: printable, and without secrets.

  Store& store_;
  std::string failure_;
  std::exception_ptr trouble_;  // Thrown in a callback; it must not unwind through the plugin.
};

}  // namespace jobcache
