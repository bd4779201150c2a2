#pragma once

#include <jobcache/job.hpp>
#include <optional>
#include <string>

namespace jobcache {

// What waits in one spool.
struct Backlog {
  std::string store;  // Its URL without the password.
  bool mirror = false;
  std::string outage;  // The cause, while the store is held to be down.
  bool has_shipper = false;
  int64_t facts = 0;
  int64_t bytes = 0;
  int64_t cap = 0;            // Of the bytes.
  int64_t outcomes_only = 0;  // Returns that came near the cap, and lost their payloads.
  std::optional<Time> oldest;
  int64_t rejected = 0;      // Facts set aside,
  std::string rejected_url;  // in this file store.
};

}  // namespace jobcache
