// Facts as rows. Each function is one call of the plugin ABI, and runs its own transactions.
#pragma once

#include "database.hpp"

namespace jobcache::sqlite {

void put(Database& database, plugin::Call& call, std::span<const jobcache_fact> facts,
         std::span<jobcache_receipt> receipts);
void erase(Database& database, std::span<jobcache_erasure> jobs);
bool tidy(Database& database);

void read(Database& database, plugin::Call& call, const jobcache_read_query& query);
void scan(Database& database, plugin::Call& call, const jobcache_scan_query& query);
void count_returns(Database& database, std::span<const jobcache_bytes> jobs,
                   std::span<int64_t> returns);
void history(Database& database, plugin::Call& call, const jobcache_history_query& query);

}  // namespace jobcache::sqlite
