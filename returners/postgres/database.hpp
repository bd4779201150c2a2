// A store's one connection, and its format.
#pragma once

#include <jobcache/plugin.hpp>
#include <string>

#include "connection.hpp"

namespace jobcache::postgres {

// Connects and creates as needed, also after a failure. For one thread at a time, and
// never across a fork.
class Database {
 public:
  Database(const jobcache_settings& settings, std::chrono::milliseconds timeout);

  static const char* schema();
  int64_t format() const { return format_; }  // As found on connecting. Every statement checks it.
  int64_t raise_format(plugin::Call& call, int64_t at_least);

  // Gives the rows of a query. It is tried once more on a new connection if the kept one has
  // gone stale and no row has been seen yet.
  void query(plugin::Call& call, Statement statement, const RowReader& read_row);

  // Migrates a store of an older format, and runs `step`: once more on a new connection if the kept
  // one has gone stale.
  void write(plugin::Call& call, const std::function<void(Pipeline&)>& step);
  // For such a step: the request that runs `put`, whose text never changes and is kept prepared
  // where that is safe; and the id of the type jobcache.offer.
  Request put_request(plugin::Call& call, Statement put);
  Oid offer_type() const { return offer_type_; }

  const std::string& url() const { return url_; }
  bool power_safe() const { return power_safe_; }

 private:
  void reconnect(Deadline& deadline);
  void migrate(Pipeline& pipeline);
  int64_t greet(Deadline& deadline);
  void retrying(plugin::Call& call, const bool& too_late,
                const std::function<void(Pipeline&)>& step);

  std::string url_;
  bool may_create_;
  bool read_only_;
  bool power_safe_;
  Connection connection_;
  bool pooled_ = false;  // The next transaction may reach another server process.
  bool prepared_ = false;
  Oid offer_type_ = 0;
  int64_t format_ = 0;
};

}  // namespace jobcache::postgres
