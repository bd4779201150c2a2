// Gives a sink its messages in order, and tells how far it got.
#pragma once

#include <optional>

#include "store/store.hpp"

namespace jobcache {

// A message about a job (Kind::kFinished) or a minion (Kind::kChange), which only a queue holds.
// `data` is msgpack. `digest` tells it from other messages about the same job or minion.
Fact message_fact(Kind kind, std::string_view jid, std::string_view minion, uint64_t digest,
                  bool succeeded, std::string_view data, Stamp stamp,
                  std::span<const std::string> sources = {});
std::vector<std::string> sources_of(const Fact& message);  // Other jobs whose words it holds.

struct Message {
  const Fact* fact = nullptr;  // One that is_sent().
  const Fact* load = nullptr;  // A return's job's, for the user and target. Needs no payload.
};

struct Delivery {
  size_t taken = 0;  // The first so many are done with. At least 1, unless there is an error.
  // Why the next was not taken. kUnavailable: the sink takes nothing now; kInvalid: its URL or an
  // option is wrong; kFailed: anything else, which may be that message's fault.
  std::optional<Error> error;
  bool rejected = false;  // The next will never pass.
  Duration pause = 0;     // Before the next send: what the sink asks for, or else a back-off.
  bool refused = false;   // The next will never pass, unless none would. The error is kUnavailable.
};

class Sink {
 public:
  explicit Sink(Store& store) : store_(store) {}  // Of a plugin that is_sink().

  // One short step: it may take only some of `messages`, which must not be empty. Throws no Error.
  Delivery send(std::span<const Message> messages);

 private:
  Delivery attempt(std::span<const Message> messages);

  Store& store_;
  int outages_ = 0;     // In a row.
  size_t most_ = 1000;  // Follows what the sink takes at a time, so that no line is made in vain.
};

}  // namespace jobcache
