// The border of the C API: no exception crosses it.
#pragma once

#include <jobcache/jobcache.h>

#include <jobcache/cache.hpp>
#include <string_view>
#include <vector>

#include "base/value.hpp"

struct jobcache_cache {
  jobcache::Cache cache;
};

namespace jobcache {

// Keeps the message of the exception being handled, and gives its status.
jobcache_status status_of_exception() noexcept;

// Runs `body` on the handle's cache.
template <class Body>
jobcache_status c_call(jobcache_cache* handle, const Body& body) noexcept {
  try {
    if (handle == nullptr) throw Error(Error::kInvalid, "the cache is NULL; call jobcache_open");
    body(handle->cache);
    return JOBCACHE_OK;
  } catch (...) {
    return status_of_exception();
  }
}

inline std::string_view given(const char* data, size_t size) {
  return data == nullptr ? std::string_view() : std::string_view(data, size);
}

// The items of a msgpack array. The depth limit is left to whoever takes each item.
std::vector<std::string_view> items_of(std::string_view array, std::string_view what);

}  // namespace jobcache
