// libpq with deadlines. Only its asynchronous calls are used: the others can wait for ever.
#pragma once

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <jobcache/plugin.hpp>
#include <memory>
#include <string>
#include <vector>

#include "wire.hpp"

namespace jobcache::postgres {

struct Finish {
  void operator()(PGconn* connection) const { PQfinish(connection); }
};
using Connection = std::unique_ptr<PGconn, Finish>;

// When to give up on a server that makes no progress.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Deadline(std::chrono::milliseconds timeout) : timeout_(timeout) { renew(); }

  void renew(std::chrono::milliseconds extra = {}) {
    end_ = std::max(end_, Clock::now() + timeout_ + extra);
  }
  std::chrono::milliseconds timeout() const { return timeout_; }
  bool has_passed() const { return Clock::now() >= end_; }

  // False if no socket became ready before the deadline, or before `limit`.
  bool wait(std::span<pollfd> sockets, Clock::time_point limit = Clock::time_point::max()) const;

 private:
  std::chrono::milliseconds timeout_;
  Clock::time_point end_;
};

// A statement failed, or its connection broke.
class Error : public plugin::Failure {
 public:
  Error(jobcache_plugin_status status, const std::string& message, std::string state)
      : Failure(status, message), state_(std::move(state)) {}

  const std::string& state() const { return state_; }  // The SQLSTATE.
  // The schema is not what this connection found, or is not there at all.
  bool is_about_schema() const;
  // A new connection, perhaps to another host, may well succeed.
  bool is_worth_a_retry() const;

 private:
  std::string state_;
};

struct Statement {
  std::string sql;
  std::vector<std::string_view> parameters;  // Binary; `sql` casts each to its type.
  const char* prepared_as = nullptr;         // If set, this is run in place of `sql`.
  bool large_rows = false;                   // Hold one at a time in memory, which is slower.
};

// One transaction.
struct Request {
  Statement statement;
  std::string preamble;  // If any, runs first; its result is ignored.
  bool prepare = false;  // In place of a preamble, make `statement.prepared_as`.
};

using RowReader = std::function<void(const Row&)>;

bool names_several_hosts(const std::string& url);

// Connects to the first host of `url` that suits and answers.
Connection connect(const std::string& url, bool read_only, Deadline& deadline);

// Requests that are sent before the first is received share one round trip. After any exception
// the connection is of no use.
class Pipeline {
 public:
  Pipeline(PGconn* connection, Deadline& deadline) : connection_(connection), deadline_(deadline) {}

  void send(const Request& request);
  // Returns once the oldest request that was sent has committed.
  void receive(const RowReader& read_row = {});
  void run(const Request& request, const RowReader& read_row = {}) {
    send(request);
    receive(read_row);
  }

  size_t largest_statement() const { return largest_statement_; }  // In bytes.

 private:
  struct Awaited {
    bool preamble;
    bool large_rows;
  };
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  size_t queue(const Statement& statement);
  Result next();
  void await(short events);
  void check(bool succeeded) const;

  PGconn* connection_;
  Deadline& deadline_;
  std::deque<Awaited> awaited_;
  size_t largest_statement_ = 0;
};

// "PostgreSQL at host:port"
std::string server_name(const PGconn* connection);
// libpq's message, as one line.
std::string one_line(std::string_view message);

}  // namespace jobcache::postgres
