#include <algorithm>
#include <jobcache/system_cas.hpp>

#include "connection.hpp"

namespace jobcache::postgres {
namespace {

using plugin::concat;
using plugin::Failure;
using Options = std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>;
using Overrides = std::vector<std::pair<const char*, std::string>>;  // Keywords and values.

// How long a host has to itself before the next one is tried beside it.
constexpr std::chrono::milliseconds kHeadStart{250};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Options parse(const std::string& url) {
  char* error = nullptr;
  Options options(PQconninfoParse(url.c_str(), &error), PQconninfoFree);
  if (options) return options;
  std::string cause = one_line(error != nullptr ? error : "out of memory");
  PQfreemem(error);
  // What libpq quotes may be a piece of the password.
  if (!cause.starts_with("invalid URI query parameter")) {
    cause.resize(std::min(cause.find('"'), cause.size()));
    cause.resize(cause.find_last_not_of(": ") + 1);
  }
  throw Failure(JOBCACHE_PLUGIN_INVALID,
                concat("libpq cannot read the URL (", cause, "); write it like postgresql://",
                       "user@host/database, with special characters percent-encoded"));
}

std::vector<std::string> list_in(const Options& options, std::string_view keyword) {
  std::vector<std::string> items;
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    if (option->keyword != keyword || option->val == nullptr) continue;
    items.emplace_back();
    for (const char letter : std::string_view(option->val)) {
      if (letter == ',') {
        items.emplace_back();
      } else {
        items.back() += letter;
      }
    }
  }
  return items;
}

// The hosts of a connection, whether from its URL, the environment or a service file.
class Hosts {
 public:
  explicit Hosts(const Options& options)
      : names_(list_in(options, "host")),
        addresses_(list_in(options, "hostaddr")),
        ports_(list_in(options, "port")) {}

  size_t size() const { return std::max(names_.size(), addresses_.size()); }

  // What narrows a connection to one host.
  Overrides only(size_t i) const {
    const auto item = [i](const std::vector<std::string>& list, const char* fallback) {
      if (list.empty()) return "";
      const std::string& text = list[std::min(i, list.size() - 1)];
      return text.empty() && list.size() > 1 ? fallback : text.c_str();
    };
    // libpq takes an empty value as none, which would leave the whole list in force.
    return {{"host", item(names_, "")},
            {"hostaddr", item(addresses_, "")},
            {"port", item(ports_, "5432")}};
  }

 private:
  std::vector<std::string> names_, addresses_, ports_;
};

// What a bundled libpq cannot know of the system that it runs on.
Overrides local_paths(const Options& options) {
  Overrides paths;
  if (list_in(options, "sslrootcert") == std::vector<std::string>{"system"}) {
    const std::string file = system_ca_file();
    // A public authority vouches for anybody's name, so the name must be checked.
    if (!file.empty()) paths = {{"sslrootcert", file}, {"sslmode", "verify-full"}};
  }
#ifdef JOBCACHE_PORTABLE
  // The distributions' default. That of libpq itself is /tmp.
  if (Hosts(options).size() == 0) paths.emplace_back("host", "/var/run/postgresql");
#endif
  return paths;
}

struct Attempt {
  Connection connection;
  PostgresPollingStatusType state = PGRES_POLLING_WRITING;

  Attempt(const std::string& url, const char* role, const Overrides& overrides) {
    // The URL overrides what stands before it, and is overridden by what follows.
    std::vector<const char*> keywords{"fallback_application_name", "keepalives_idle",
                                      "target_session_attrs", "dbname", "client_encoding"};
    std::vector<const char*> values{"jobcache", "60", role, url.c_str(), "UTF8"};
    for (const auto& [keyword, value] : overrides) {
      keywords.push_back(keyword);
      values.push_back(value.c_str());
    }
    keywords.push_back(nullptr);
    values.push_back(nullptr);
    connection.reset(PQconnectStartParams(keywords.data(), values.data(), 1));
    if (!connection) throw std::bad_alloc();
    PQsetNoticeProcessor(
        connection.get(), [](void*, const char*) {}, nullptr);
    if (PQstatus(connection.get()) == CONNECTION_BAD) state = PGRES_POLLING_FAILED;
  }

  pollfd awaited() const {
    if (state == PGRES_POLLING_FAILED) return {-1};
    return {PQsocket(connection.get()),
            static_cast<short>(state == PGRES_POLLING_READING ? POLLIN : POLLOUT)};
  }
};

// libpq's message without its question whether the server runs, whose place our own cure takes.
std::string cause_of_refusal(PGconn* connection) {
  std::string message = PQerrorMessage(connection);
  for (size_t at = 0; (at = message.find("\n\tIs the server running", at)) != std::string::npos;) {
    message.erase(at, message.find('\n', at + 1) - at);
  }
  return one_line(message);
}

Failure refusal(PGconn* connection) {
  const std::string cause = cause_of_refusal(connection);
  if (cause.starts_with("invalid ") || cause.starts_with("could not match ")) {
    return {JOBCACHE_PLUGIN_INVALID, concat(cause, "; correct the URL")};
  }
  const auto unavailable = [&](std::string_view what, std::string_view cure) {
    return Failure(JOBCACHE_PLUGIN_UNAVAILABLE, concat(what, ": ", cause, "; ", cure));
  };
  if (PQconnectionNeedsPassword(connection) != 0) {
    return unavailable("PostgreSQL wants a password", "put it in the URL or in ~/.pgpass");
  }
  if (PQconnectionUsedPassword(connection) != 0 && contains(cause, "authentication failed")) {
    return unavailable("wrong password for PostgreSQL", "correct it in the URL or in ~/.pgpass");
  }
  return unavailable("cannot connect to PostgreSQL", contains(cause, "does not exist")
                                                         ? "create it or correct the URL"
                                                         : "check the server and the URL");
}

}  // namespace

bool names_several_hosts(const std::string& url) { return Hosts(parse(url)).size() > 1; }

// The first attempt is libpq's own walk through the hosts. Used asynchronously it never leaves one
// that is silent, so while it lasts each further host gets an attempt of its own.
Connection connect(const std::string& url, bool read_only, Deadline& deadline) {
  const char* role = !names_several_hosts(url) ? "" : read_only ? "primary" : "read-write";
  std::vector<Attempt> attempts;
  attempts.push_back({url, role, {}});
  // Only a started connection tells what the URL, the environment and a service file come to.
  const Options options(PQconninfo(attempts[0].connection.get()), PQconninfoFree);
  const Overrides paths = local_paths(options);
  if (!paths.empty()) attempts[0] = {url, role, paths};
  const Hosts hosts(options);
  const auto head_start =
      std::min(kHeadStart, deadline.timeout() / static_cast<int>(hosts.size() + 1));
  auto next_start = Deadline::Clock::now() + head_start;

  // Each step renews the deadline until then, so that a distant server can be reached at all.
  const auto last_renewal = Deadline::Clock::now() + deadline.timeout();

  while (attempts[0].state != PGRES_POLLING_FAILED) {
    std::vector<pollfd> sockets(attempts.size());
    std::transform(attempts.begin(), attempts.end(), sockets.begin(),
                   [](const Attempt& attempt) { return attempt.awaited(); });
    const bool more_hosts = attempts.size() < hosts.size();
    if (deadline.wait(sockets, more_hosts ? next_start : Deadline::Clock::time_point::max())) {
      if (Deadline::Clock::now() < last_renewal) deadline.renew();
      for (size_t i = 0; i < sockets.size(); ++i) {
        if (sockets[i].revents == 0) continue;
        attempts[i].state = PQconnectPoll(attempts[i].connection.get());
        if (attempts[i].state == PGRES_POLLING_OK) return std::move(attempts[i].connection);
      }
    } else if (deadline.has_passed()) {
      std::string message =
          concat(server_name(attempts[0].connection.get()), " did not accept a connection within ",
                 deadline.timeout().count(), " ms; check the server and the network");
      for (const Attempt& attempt : attempts) {
        if (attempt.state != PGRES_POLLING_FAILED) continue;
        message += concat("; ", refusal(attempt.connection.get()).what());
      }
      throw Failure(JOBCACHE_PLUGIN_UNAVAILABLE, message);
    } else {
      Overrides overrides = hosts.only(attempts.size());
      overrides.insert(overrides.end(), paths.begin(), paths.end());
      attempts.emplace_back(url, role, overrides);
      next_start += head_start;
    }
  }
  throw refusal(attempts[0].connection.get());
}

}  // namespace jobcache::postgres
