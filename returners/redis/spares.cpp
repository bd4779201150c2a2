// Every shard holds every spare, so a node needs no other to make sense of its own jobs.
#include "store.hpp"

namespace jobcache::redis {

void Store::put_spare(plugin::Call& call, std::string_view name, std::string_view bytes) {
  std::vector<Command> commands;
  for (size_t shard = 0; shard < kShards; ++shard) {
    const std::string key = keys_[shard].spares();
    commands.push_back(
        {shard, bytes.empty() ? Words{"HDEL", key, name} : Words{"HSET", key, name, bytes}});
  }
  servers_.run(call, commands, Servers::Mode::kReplicated);
}

void Store::read_spares(plugin::Call& call, std::string_view name) {
  std::vector<Command> commands;
  for (size_t shard = 0; shard < kShards; ++shard) {
    const std::string key = keys_[shard].spares();
    commands.push_back({shard, name.empty() ? Words{"HKEYS", key} : Words{"HGET", key, name}});
  }
  for (const Reply& reply : servers_.run(call, commands, Servers::Mode::kLocalDamage)) {
    if (!name.empty()) call.spare(name, reply.is_text() ? reply.text() : "");
    for (size_t i = 0; name.empty() && i < reply.size(); ++i) call.spare(reply[i].text());
  }
}

}  // namespace jobcache::redis
