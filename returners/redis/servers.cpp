#include "servers.hpp"

#include <poll.h>

#include <algorithm>
#include <charconv>
#include <redis_scripts.hpp>

namespace jobcache::redis {
namespace {

using plugin::concat;
using plugin::Failure;

// Hitches that are retried without a pause: a stale connection, a redirection, a lost script.
constexpr int kPromptRetries = 3;
constexpr Milliseconds kPause{20};
// Redis keeps a connection's buffer as large as its last command, and counts it against maxmemory.
constexpr size_t kMostKeptBytes = size_t{32} << 20;

std::string_view embedded(std::string_view name) {
  for (const EmbeddedFile& file : kEmbeddedFiles) {
    if (file.name == name) return file.text;
  }
  throw std::logic_error(concat("no script is called ", name));
}

// Redis 7 wants a script's flags on its very first line, so the prelude goes in after that. Redis 6
// knows no flags.
std::string script_text(std::string_view name, bool with_flags) {
  const std::string_view text = embedded(name);
  const size_t body = text.find('\n') + 1;
  return concat(text.substr(0, with_flags ? body : 0), embedded("prelude.lua"), text.substr(body));
}

// From "MOVED 1372 host:port". Without a host, it is that of the server that said so.
Address redirection(std::string_view error, const Address& from) {
  error.remove_prefix(error.rfind(' ') + 1);
  const size_t colon = error.rfind(':');
  Address to{std::string(error.substr(0, colon)), from.port};
  std::from_chars(error.data() + colon + 1, error.data() + error.size(), to.port);
  if (to.host.empty()) to.host = from.host;
  return to;
}

Failure refusal(const Address& server, Value error) {
  const auto failure = [&](jobcache_plugin_status status, std::string_view cure) {
    return Failure(status, concat("Redis at ", server.text(), " says: ", error.text(), cure));
  };
  if (error.is_error("JOBCACHEFORMAT ")) return unknown_format(error.text().substr(15));
  if (error.is_error("OOM")) {
    return {JOBCACHE_PLUGIN_UNAVAILABLE, concat("Redis at ", server.text(),
                                                " is out of memory; raise its maxmemory, shorten "
                                                "the retention or set max_size")};
  }
  if (error.is_error("NOPERM") || error.is_error("NOAUTH") ||
      error.text().find("The user executing the script") != std::string_view::npos) {
    return failure(JOBCACHE_PLUGIN_UNAVAILABLE, "; grant that to the URL's user with ACL SETUSER");
  }
  if (error.is_error("MISCONF") || error.is_error("NOREPLICAS")) {
    return failure(JOBCACHE_PLUGIN_UNAVAILABLE, "; see the server's log");
  }
  if (error.is_error("WRONGTYPE")) {
    return failure(
        JOBCACHE_PLUGIN_FAILED,
        "; something else writes under this prefix: choose another, or run `jobcache verify`");
  }
  return failure(JOBCACHE_PLUGIN_UNAVAILABLE, "");
}

}  // namespace

Failure unknown_format(std::string_view format) {
  return {JOBCACHE_PLUGIN_FAILED,
          concat("the Redis store has format ", format, ", newer than this jobcache's format ",
                 kFormat, "; upgrade jobcache")};
}

struct Servers::Task {
  size_t index;                  // Of the command.
  std::optional<Address> asked;  // Where an ASK sent it, for one try.
};

struct Servers::Run {
  std::span<const Command> commands;
  Mode mode;
  Deadline deadline;
  std::vector<Reply> replies;
  std::vector<Task> again;
  std::string hitch;  // Why something must be tried again.
};

Reply Servers::run(plugin::Call& call, const Command& command, Mode mode) {
  return std::move(run(call, {&command, 1}, mode).front());
}

std::vector<Reply> Servers::run(plugin::Call& call, std::span<const Command> commands, Mode mode) {
  Run run{commands, mode, Deadline(call.timeout()), std::vector<Reply>(commands.size())};
  run.again.reserve(commands.size());
  for (size_t i = 0; i < commands.size(); ++i) run.again.push_back({i});
  for (int round = 0; !run.again.empty(); ++round) {
    if (round > kPromptRetries) {
      poll(nullptr, 0, static_cast<int>(std::min(kPause, run.deadline.left()).count()));
    }
    if (round > 0 && run.deadline.left() <= std::min(kPause, call.timeout() / 10)) {
      throw Outage(run.hitch);
    }
    if (round > 0) ++changes_;
    topology_.refresh(run.deadline);
    if (round == 0) run.deadline.renew();  // So that a distant server can be reached at all.
    std::vector<std::pair<Address, std::vector<Task>>> by_server;
    for (Task& task : std::exchange(run.again, {})) {
      const Address& server = task.asked ? *task.asked : owner(commands[task.index].shard);
      auto group = std::find_if(by_server.begin(), by_server.end(),
                                [&](const auto& other) { return other.first == server; });
      if (group == by_server.end()) group = by_server.insert(group, {server, {}});
      group->second.push_back(std::move(task));
    }
    for (auto& [server, tasks] : by_server) attempt(run, server, tasks);
  }
  return std::move(run.replies);
}

void Servers::attempt(Run& run, const Address& server, std::vector<Task>& tasks) {
  const bool kept = topology_.is_connected(server);
  const int replicas = run.mode == Mode::kReplicated ? topology_.location().replicas : 0;
  std::vector<Reply> replies;
  try {
    if (!kept) {
      ++changes_;
      // The server may have been replaced by another version.
      std::erase_if(script_calls_, [&](const auto& known) { return known.first.first == server; });
    }
    Connection& connection = topology_.connection(server, run.deadline);
    if (!kept && run.hitch.empty()) run.deadline.renew();
    local_ = connection.is_local();
    Spliced wire;
    size_t count = tasks.size();
    for (const Task& task : tasks) {
      const Command& command = run.commands[task.index];
      if (task.asked) {
        Words{"ASKING"}.write(wire);
        ++count;
      }
      if (command.script.empty()) {
        command.words.write(wire);
      } else {
        command.words.write(wire, script_call(connection, command.script, run));
      }
    }
    if (replicas > 0) {
      const auto wait = run.deadline.left().count() / 2 + 1;
      Words{"WAIT", std::to_string(replicas), std::to_string(wait)}.write(wire);
      ++count;
    }
    replies = connection.exchange(wire, count, run.deadline);
    const auto any_says = [&](std::string_view error) {
      return std::ranges::any_of(replies,
                                 [&](const Reply& reply) { return reply.is_error(error); });
    };
    if (wire.size() > kMostKeptBytes || any_says("OOM")) topology_.distrust(server);
    if (any_says("READONLY")) {
      throw Outage(concat("Redis at ", server.text(),
                          " is a read-only replica; give the "
                          "primary's address, or follow it with redis+sentinel://"));
    }
    if (replicas > 0 && (replies.back().is_error("NOPERM") || replies.back().is_error("ERR")))
      throw refusal(server, replies.back());
    if (replicas > 0 && replies.back().number() < replicas) {
      throw Outage(concat("only ", replies.back().number(), " of ", replicas, " replicas of ",
                          server.text(), " confirmed the write; check their replication"));
    }
  } catch (const Outage& outage) {
    topology_.distrust(server);
    // A kept connection may just have gone stale. If a new one fails too, a single server has
    // nobody to take its place.
    const bool single = topology_.location().deployment == Deployment::kSingle;
    if (run.deadline.passed() || (single && !kept)) throw;
    run.hitch = outage.what();
    for (const Task& task : tasks) run.again.push_back({task.index});
    return;
  } catch (...) {
    topology_.distrust(server);
    throw;
  }
  const size_t waiting = run.again.size();
  auto reply = replies.begin();
  for (Task& task : tasks) {
    if (task.asked) ++reply;
    settle(run, server, task, std::move(*reply++));
  }
  if (run.again.size() - waiting < tasks.size()) run.deadline.renew();
}

// Keeps a reply, or has its command tried again.
void Servers::settle(Run& run, const Address& server, Task& task, Reply reply) {
  if (!reply.is_error()) {
    run.replies[task.index] = std::move(reply);
    return;
  }
  const Command& command = run.commands[task.index];
  if (reply.is_error("MOVED ")) {
    topology_.move(command.shard, redirection(reply.text(), server));
    task.asked.reset();
  } else if (reply.is_error("ASK ")) {
    task.asked = redirection(reply.text(), server);
  } else if (reply.is_error("NOSCRIPT")) {
    script_calls_.erase({server, command.script});
  } else if (reply.is_error("TRYAGAIN") || reply.is_error("BUSY ") || reply.is_error("LOADING")) {
    task.asked.reset();
  } else if (reply.is_error("CLUSTERDOWN") || reply.is_error("MASTERDOWN")) {
    topology_.distrust(server);
    task.asked.reset();
  } else if (run.mode == Mode::kAnyError ||
             (run.mode == Mode::kLocalDamage && reply.is_error("WRONGTYPE"))) {
    run.replies[task.index] = std::move(reply);
    return;
  } else {
    script_calls_.erase({server, command.script});  // The cure may allow the other way to call it.
    throw refusal(server, reply);
  }
  run.hitch = concat("Redis at ", server.text(), " is not ready: ", reply.text());
  run.again.push_back(std::move(task));
}

// A script is loaded on a server at its first use there, which tells its hash, and after NOSCRIPT.
// Where that is not allowed, its text goes with every call.
const Words& Servers::script_call(Connection& connection, std::string_view script, const Run& run) {
  const std::pair where(connection.address(), script);
  if (const auto known = script_calls_.find(where); known != script_calls_.end()) {
    return known->second;
  }
  const bool has_flags = connection.version() >= 7;
  const std::string text = script_text(script, has_flags);
  const Reply hash = connection.ask({"SCRIPT", "LOAD", text}, run.deadline);
  if (hash.is_error("BUSY ") || hash.is_error("LOADING")) {
    throw Outage(refusal(connection.address(), hash).what());
  }
  const char* variant = text.starts_with("#!lua flags=no-writes") ? "_RO" : "";
  return script_calls_[where] = hash.is_error() ? Words{concat("EVAL", variant), text}
                                                : Words{concat("EVALSHA", variant), hash.text()};
}

}  // namespace jobcache::redis
