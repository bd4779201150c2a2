#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>

#include "connection.hpp"

namespace jobcache::postgres {
namespace {

using plugin::concat;
using plugin::Failure;

// A server is silent while it stores a large value. It gets a millisecond for so many bytes.
constexpr size_t kBytesPerMillisecond = 16'000;

bool is_among(std::string_view state, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return state.starts_with(prefix); });
}

Error broken(const PGconn* connection) {
  return {JOBCACHE_PLUGIN_UNAVAILABLE,
          concat("lost the connection to ", server_name(connection), ": ",
                 one_line(PQerrorMessage(connection))),
          "08006"};
}

Error error_in(const PGconn* connection, const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* cause = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  if (state == nullptr || cause == nullptr) return broken(connection);
  // The error's detail is left out, since it can quote a row.
  const auto error = [&](jobcache_plugin_status status, std::string_view cure) {
    return Error(status,
                 concat(server_name(connection), " says: ", cause, " (SQLSTATE ", state, ")", cure),
                 state);
  };
  // Our tables take any bytes, so only a site's own CHECK can object to a fact. Other errors of
  // data, such as a duplicate key or a program limit, tell of a restore or a wraparound stop.
  if (is_among(state, {"23514"})) return error(JOBCACHE_PLUGIN_REJECTED, "");
  if (is_among(state, {"53100"})) {
    return error(JOBCACHE_PLUGIN_UNAVAILABLE, "; free some room or shorten the retention");
  }
  if (is_among(state, {"25006"})) {
    return error(JOBCACHE_PLUGIN_UNAVAILABLE, "; name the primary in the URL, or every host");
  }
  if (is_among(state, {"42501"})) {
    return error(JOBCACHE_PLUGIN_UNAVAILABLE,
                 "; have an administrator run what `jobcache schema postgres` prints, and the "
                 "grants at its top");
  }
  if (is_among(state, {"XX001", "XX002"})) {
    return error(JOBCACHE_PLUGIN_FAILED, "; the database is damaged: run pg_amcheck");
  }
  return error(is_among(state, {"JC001"}) ? JOBCACHE_PLUGIN_FAILED : JOBCACHE_PLUGIN_UNAVAILABLE,
               "");
}

}  // namespace

// It looks even when the time is up: the time may have gone on our side, say in a slow reader.
bool Deadline::wait(std::span<pollfd> sockets, Clock::time_point limit) const {
  for (;;) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(std::min(end_, limit) - Clock::now());
    const int ready = poll(sockets.data(), sockets.size(),
                           static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX)));
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "poll");
  }
}

bool Error::is_about_schema() const {
  // The last is what a prepared statement meets when the type of its parameter was dropped.
  return is_among(state_, {"JC001", "3F000", "42883", "42704", "42P01", "42804", "XX000"});
}

bool Error::is_worth_a_retry() const {
  // A connection that broke or was ended, a deadlock, a demoted primary, a lost statement.
  return is_among(state_, {"08", "57P", "40", "25006", "26000"}) || is_about_schema();
}

void Pipeline::send(const Request& request) {
  if (PQpipelineStatus(connection_) == PQ_PIPELINE_OFF) {
    check(PQsetnonblocking(connection_, 1) == 0 && PQenterPipelineMode(connection_) == 1);
  }
  const Statement& statement = request.statement;
  if (request.prepare) {
    check(PQsendPrepare(connection_, statement.prepared_as, statement.sql.c_str(), 0, nullptr));
  } else if (!request.preamble.empty()) {
    queue(Statement{request.preamble});
  }
  const size_t bytes = queue(statement);
  check(PQpipelineSync(connection_));
  awaited_.push_back({request.prepare || !request.preamble.empty(), statement.large_rows});
  for (int unsent = 0; (unsent = PQflush(connection_)) != 0;) {
    check(unsent == 1);
    await(POLLIN | POLLOUT);
  }
  if (bytes >= kBytesPerMillisecond) {
    deadline_.renew(std::chrono::milliseconds(bytes / kBytesPerMillisecond));
  }
}

size_t Pipeline::queue(const Statement& statement) {
  std::vector<const char*> values;
  std::vector<int> sizes;
  size_t bytes = 0;
  for (const std::string_view parameter : statement.parameters) {
    values.push_back(parameter.empty() ? "" : parameter.data());  // A null pointer is NULL.
    sizes.push_back(static_cast<int>(parameter.size()));
    bytes += parameter.size();
  }
  if (bytes > 1'000'000'000) {
    throw Failure(JOBCACHE_PLUGIN_REJECTED, "PostgreSQL takes at most 1 GB for a job at once");
  }
  largest_statement_ = std::max(largest_statement_, bytes);
  const std::vector<int> binary(values.size(), 1);
  const auto count = static_cast<int>(values.size());
  check(statement.prepared_as != nullptr
            ? PQsendQueryPrepared(connection_, statement.prepared_as, count, values.data(),
                                  sizes.data(), binary.data(), 1)
            : PQsendQueryParams(connection_, statement.sql.c_str(), count, nullptr, values.data(),
                                sizes.data(), binary.data(), 1));
  return bytes;
}

void Pipeline::receive(const RowReader& read_row) {
  const Awaited awaited = awaited_.front();
  awaited_.pop_front();
  while (awaited.preamble && next()) continue;
  if (awaited.large_rows) PQsetSingleRowMode(connection_);
  while (const Result result = next()) {
    for (int row = 0; read_row && row < PQntuples(result.get()); ++row) {
      read_row({result.get(), row});
    }
  }
  // The commit comes after the last row, and can still fail.
  const Result end = next();
  check(end && PQresultStatus(end.get()) == PGRES_PIPELINE_SYNC);
}

// Empty at the end of each statement's results.
Pipeline::Result Pipeline::next() {
  while (PQisBusy(connection_) != 0) await(POLLIN);
  Result result(PQgetResult(connection_), PQclear);
  if (result && PQresultStatus(result.get()) == PGRES_FATAL_ERROR) {
    throw error_in(connection_, result.get());
  }
  return result;
}

void Pipeline::await(short events) {
  pollfd socket{PQsocket(connection_), events};
  check(socket.fd >= 0);
  if (!deadline_.wait({&socket, 1})) {
    throw Failure(JOBCACHE_PLUGIN_UNAVAILABLE,
                  concat(server_name(connection_), " did not answer within ",
                         deadline_.timeout().count(), " ms; check the server and the network"));
  }
  check(PQconsumeInput(connection_));
  deadline_.renew();
}

void Pipeline::check(bool succeeded) const {
  if (!succeeded) throw broken(connection_);
}

std::string server_name(const PGconn* connection) {
  return concat("PostgreSQL at ", PQhost(connection), ":", PQport(connection));
}

std::string one_line(std::string_view message) {
  std::string line;
  for (const char letter : message) {
    const bool blank = letter == ' ' || letter == '\n' || letter == '\t';
    if (!blank || (!line.empty() && line.back() != ' ')) line += blank ? ' ' : letter;
  }
  line.resize(line.find_last_not_of(". ") + 1);
  return line;
}

}  // namespace jobcache::postgres
