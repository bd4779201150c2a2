// The table `feed`; schema/sqlite/003-feed.sql describes it.
#pragma once

#include "database.hpp"

namespace jobcache::sqlite {

// The slot of the plugin ABI. It runs its own transaction.
void feed(Database& database, plugin::Call& call, const jobcache_feed_query& query);

// These run in the transaction that makes the change.
void announce_fact(Connection& sql, int64_t job, const jobcache_fact& fact);
void announce_vacancy(Connection& sql, int64_t space, std::string_view job, int64_t started);

bool feed_is_long(Connection& sql);
void shorten_feed(Connection& sql);  // By a few hundred rows.

}  // namespace jobcache::sqlite
