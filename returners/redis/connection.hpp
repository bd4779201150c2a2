// One connection to one Redis server.
//
// hiredis parses the replies, but the socket is ours: the library's own would raise SIGPIPE, leak
// into programs that Salt starts, and know no deadline that spans several calls.
#pragma once

#include <hiredis/hiredis.h>

#include <chrono>
#include <initializer_list>
#include <jobcache/files.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../spliced.hpp"
#include "location.hpp"
#include "tls.hpp"

namespace jobcache::redis {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

// The moment to give up, unless there is progress before it.
class Deadline {
 public:
  explicit Deadline(Milliseconds patience) : patience_(patience) { renew(); }
  void renew(Milliseconds extra = {}) {
    until_ = std::max(until_, Clock::now() + patience_ + extra);
  }
  Milliseconds patience() const { return patience_; }
  Milliseconds left() const {
    return std::max(Milliseconds(0), std::chrono::ceil<Milliseconds>(until_ - Clock::now()));
  }
  bool passed() const { return left() == Milliseconds(0); }

 private:
  Milliseconds patience_;
  Clock::time_point until_;
};

// The server is out of reach or not the one needed. Another try, or another server, may do.
class Outage : public plugin::Failure {
 public:
  explicit Outage(const std::string& message, bool silent = false)
      : Failure(JOBCACHE_PLUGIN_UNAVAILABLE, message), silent_(silent) {}
  // Whether time ran out, as opposed to a prompt refusal.
  bool silent() const { return silent_; }

 private:
  bool silent_;
};

// A view of a reply or of a part of it. What is not there reads as nil, empty and 0.
class Value {
 public:
  explicit Value(const redisReply* reply = nullptr) : reply_(reply) {}
  bool is_text() const { return is(REDIS_REPLY_STRING); }
  bool is_error() const { return is(REDIS_REPLY_ERROR); }
  bool is_error(std::string_view start) const;
  std::string_view text() const {
    return reply_ && reply_->str ? std::string_view(reply_->str, reply_->len) : "";
  }
  // An integer, or the one that a text starts with.
  int64_t number() const;
  size_t size() const { return reply_ ? reply_->elements : 0; }
  Value operator[](size_t i) const { return Value(i < size() ? reply_->element[i] : nullptr); }
  // In a list of name, value, name, value...
  Value find(std::string_view name) const;

 private:
  bool is(int type) const { return reply_ && reply_->type == type; }
  const redisReply* reply_;
};

// Owns a whole reply. Views into it survive a move.
class Reply : public Value {
 public:
  explicit Reply(redisReply* reply = nullptr) : Value(reply), owner_(reply) {}

 private:
  struct Free {
    void operator()(redisReply* reply) const { freeReplyObject(reply); }
  };
  std::unique_ptr<redisReply, Free> owner_;
};

// The words of a command, in the form that they travel in.
class Words {
 public:
  Words() = default;
  Words(std::initializer_list<std::string_view> words) {
    for (const std::string_view word : words) add(word);
  }
  Words& add(std::string_view word);
  // A large one is not copied, and must last until the command has been sent.
  Words& refer_to(std::string_view word);
  size_t bytes() const { return encoded_.size(); }
  // Appends the command to `wire`, with the words of `lead` in front of its own.
  void write(Spliced& wire, const Words& lead) const;
  void write(Spliced& wire) const { write(wire, Words()); }

 private:
  Spliced encoded_;
  size_t count_ = 0;
};

// After any exception the connection is spoilt and must be dropped.
class Connection {
 public:
  // With `certificates`, over TLS.
  Connection(Address address, Certificates* certificates, const Deadline& deadline);

  const Address& address() const { return address_; }
  bool is_local() const { return local_; }
  // The server's major version, for whoever has greeted it to note.
  int64_t version() const { return version_; }
  void set_version(int64_t version) { version_ = version; }
  // Sends commands and collects `count` replies. A long transfer renews the deadline as it moves.
  std::vector<Reply> exchange(const Spliced& wire, size_t count, Deadline deadline);
  Reply ask(const Words& words, const Deadline& deadline);

 private:
  int connect_to(int family, const void* address, size_t size, const Deadline& deadline);
  size_t send_some(std::span<std::string_view>& parts);
  size_t receive_some(std::vector<Reply>& replies);
  Outage outage(std::string_view what, int error) const;

  struct Free {
    void operator()(redisReader* reader) const { redisReaderFree(reader); }
  };
  Address address_;
  plugin::Fd socket_;
  std::optional<Tls> tls_;
  std::unique_ptr<redisReader, Free> reader_;
  bool local_ = false;
  int64_t version_ = 0;
};

}  // namespace jobcache::redis
