#include "topology.hpp"

#include <algorithm>

namespace jobcache::redis {
namespace {

using plugin::concat;
using plugin::Failure;

// A deposed primary takes writes until a sentinel tells it, many seconds later, and then loses
// them. So the sentinels are asked again at this interval.
constexpr Milliseconds kSentinelCheck{1000};
constexpr Milliseconds kSentinelCheckAfterFailure{10000};

Reply hello(Connection& connection, const Login& login, const Deadline& deadline) {
  Words words{"HELLO", "2", "SETNAME", "jobcache"};
  const std::string user = login.user.empty() ? "default" : login.user;
  if (!login.empty()) {
    words = {"HELLO", "2", "AUTH", user, login.password, "SETNAME", "jobcache"};
  }
  Reply reply = connection.ask(words, deadline);
  const auto refusal = [&](const auto&... parts) {
    return Failure(JOBCACHE_PLUGIN_UNAVAILABLE,
                   concat("Redis at ", connection.address().text(), parts...));
  };
  if (reply.is_error("WRONGPASS")) {
    throw refusal(" says: wrong password for user '", user,
                  "', or that user is unknown or disabled; correct the URL (a sentinel's own is "
                  "sentinel_password)");
  }
  if (reply.is_error("NOAUTH")) {
    throw refusal(
        " needs a password; give it in the URL, as user:password@ before the host, or a sentinel's "
        "own as sentinel_password");
  }
  const Value version = reply.find("version");
  connection.set_version(version.number());
  // The first of these errors quotes the password, so it is not passed on.
  if (reply.is_error("ERR unknown command") ||
      (!reply.is_error() && version.number() < 7 && !version.text().starts_with("6.2"))) {
    throw refusal(" is too old; jobcache needs Redis 6.2 or later");
  }
  if (reply.is_error()) {
    throw Outage(concat("Redis at ", connection.address().text(), " says: ", reply.text()));
  }
  return reply;
}

}  // namespace

Topology::Topology(Location location)
    : location_(std::move(location)), informants_(location_.hosts) {
  if (location_.tls) certificates_.emplace(*location_.tls);
}

void Topology::refresh(const Deadline& deadline) {
  if (location_.deployment == Deployment::kSentinel) {
    if (known_ && Clock::now() < next_check_) return;
    const Question question = std::bind_front(&Topology::ask_sentinel, this);
    try {
      ask_around(known_ ? Deadline(deadline.left() / 4) : deadline, question);
      next_check_ = Clock::now() + kSentinelCheck;
    } catch (const Failure&) {
      if (!known_) throw;
      next_check_ = Clock::now() + kSentinelCheckAfterFailure;  // The primary may well be fine.
    }
  } else if (known_) {
    return;
  } else if (location_.deployment == Deployment::kCluster) {
    ask_around(deadline, std::bind_front(&Topology::ask_cluster, this));
  } else {
    owners_.fill(location_.hosts.front());
  }
  known_ = true;
  connections_.remove_if([this](const Connection& kept) {
    return std::find(owners_.begin(), owners_.end(), kept.address()) == owners_.end();
  });
}

// Tries the informants until one answers. Turns begin short, so that a frozen one costs little, and
// double with each silence, so that a distant one is still heard.
void Topology::ask_around(const Deadline& deadline, const Question& question) {
  const Milliseconds least = std::min(2 * last_answer_, deadline.patience() / 2);
  for (Milliseconds turn = std::max(deadline.patience() / 16, least) + Milliseconds(1);;) {
    bool silence = false;
    for (size_t left = informants_.size(); left-- > 0;) {
      const Address informant = informants_.front();
      const auto asked = Clock::now();
      try {
        question(informant, Deadline(std::min(turn, deadline.left())));
        last_answer_ = std::chrono::ceil<Milliseconds>(Clock::now() - asked);
        return;
      } catch (const Failure& failure) {  // A wrong password too may be this one's alone.
        const auto* outage = dynamic_cast<const Outage*>(&failure);
        disconnect(informant);
        std::rotate(informants_.begin(), informants_.begin() + 1, informants_.end());
        if (outage != nullptr && outage->silent()) {
          silence = true;
          turn *= 2;
        }
        if (deadline.passed() || (left == 0 && !silence)) throw;
      }
    }
  }
}

void Topology::ask_sentinel(const Address& sentinel, const Deadline& deadline) {
  const Words question{"SENTINEL", "GET-MASTER-ADDR-BY-NAME", location_.service};
  std::optional<Connection> connection = std::exchange(sentinel_, std::nullopt);
  Reply primary;
  try {
    if (connection && connection->address() == sentinel)
      primary = connection->ask(question, deadline);
  } catch (const Outage& outage) {
    if (outage.silent()) throw;  // Or else the kept connection has just gone stale.
  }
  if (primary.size() == 0) {
    connection = connect(sentinel, deadline);
    const bool has_own = !location_.sentinel_login.empty();
    if (!has_own) primary = connection->ask(question, deadline);
    if (has_own || primary.is_error("NOAUTH")) {
      hello(*connection, has_own ? location_.sentinel_login : location_.login, deadline);
      primary = connection->ask(question, deadline);
    }
  }
  sentinel_ = std::move(connection);
  if (primary.is_error()) {
    throw Outage(concat(sentinel.text(), " does not answer as a sentinel: ", primary.text(),
                        "; redis+sentinel:// takes the sentinels' addresses"));
  }
  if (primary[1].number() <= 0) {
    throw Outage(concat("the sentinel at ", sentinel.text(), " knows no primary called '",
                        location_.service, "'; use the name from its `sentinel monitor` line"));
  }
  owners_.fill({std::string(primary[0].text()), static_cast<int>(primary[1].number())});
}

void Topology::ask_cluster(const Address& node, const Deadline& deadline) {
  const Reply ranges = connection(node, deadline).ask({"CLUSTER", "SLOTS"}, deadline);
  if (ranges.is_error()) {
    throw Outage(concat("Redis at ", node.text(), " does not list its slots: ", ranges.text()));
  }
  // A range is its first slot, its last, its primary, then its replicas.
  const auto address = [&](Value entry) {
    const std::string_view host = entry[0].text();
    return Address{host.empty() ? node.host : std::string(host),
                   static_cast<int>(entry[1].number())};
  };
  for (size_t shard = 0; shard < kShards; ++shard) {
    size_t i = 0;
    const int slot = slot_of(shard);
    while (i < ranges.size() && (slot < ranges[i][0].number() || slot > ranges[i][1].number())) ++i;
    if (i == ranges.size()) {
      throw Outage(concat("no node of the cluster at ", node.text(), " serves slot ", slot,
                          "; see `redis-cli --cluster check`"));
    }
    owners_.at(shard) = address(ranges[i][2]);
  }
  // The seeds may all be gone by the time of the next question.
  informants_ = {node};
  const auto remember = [this](const Address& other) {
    if (std::find(informants_.begin(), informants_.end(), other) == informants_.end()) {
      informants_.push_back(other);
    }
  };
  for (size_t i = 0; i < ranges.size(); ++i) {
    for (size_t j = 2; j < ranges[i].size(); ++j) remember(address(ranges[i][j]));
  }
  for (const Address& seed : location_.hosts) remember(seed);
}

bool Topology::is_connected(const Address& address) const {
  return std::any_of(connections_.begin(), connections_.end(),
                     [&](const Connection& kept) { return kept.address() == address; });
}

Connection& Topology::connection(const Address& address, const Deadline& deadline) {
  for (Connection& kept : connections_) {
    if (kept.address() == address) return kept;
  }
  Connection fresh = connect(address, deadline);
  greet(fresh, deadline);
  return connections_.emplace_back(std::move(fresh));
}

Connection Topology::connect(const Address& address, const Deadline& deadline) {
  return {address, certificates_ ? &*certificates_ : nullptr, deadline};
}

void Topology::greet(Connection& connection, const Deadline& deadline) const {
  const Reply server = hello(connection, location_.login, deadline);
  const std::string name = concat("Redis at ", connection.address().text());
  const std::string_view mode = server.find("mode").text();
  if (mode != (location_.deployment == Deployment::kCluster ? "cluster" : "standalone")) {
    throw Failure(JOBCACHE_PLUGIN_INVALID,
                  concat(name, " runs in ", mode, " mode; start the URL with ",
                         location_.tls ? "rediss" : "redis",
                         mode == "standalone" ? "" : concat("+", mode), "://"));
  }
  if (location_.deployment == Deployment::kSentinel && server.find("role").text() != "master") {
    throw Outage(concat(name,
                        " is not the primary that the sentinels take it for; a failover "
                        "may be under way"));
  }
  if (location_.database == 0) return;
  const Reply chosen = connection.ask({"SELECT", std::to_string(location_.database)}, deadline);
  if (chosen.is_error()) {
    throw Failure(chosen.is_error("ERR DB") ? JOBCACHE_PLUGIN_INVALID : JOBCACHE_PLUGIN_UNAVAILABLE,
                  concat(name, " refuses database ", location_.database, ": ", chosen.text()));
  }
}

void Topology::distrust(const Address& address) {
  known_ = false;
  std::stable_partition(informants_.begin(), informants_.end(),
                        [&](const Address& informant) { return informant != address; });
  disconnect(address);
}

void Topology::disconnect(const Address& address) {
  connections_.remove_if([&](const Connection& kept) { return kept.address() == address; });
}

}  // namespace jobcache::redis
