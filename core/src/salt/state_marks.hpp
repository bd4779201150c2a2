// Names, in a return's summary, the states that failed, changed or are pending, so that questions
// about a fleet need few payloads.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "salt/outcome.hpp"

namespace jobcache {

// Of module_|-id_|-name_|-function, where the middle two may hold the separator themselves.
struct StateKey {
  explicit StateKey(std::string_view key, Value fields = {});  // Their __id__ settles that.
  std::string full_function() const;                           // "file.managed"

  std::string_view module, id, name, function;
};

std::string_view name_of(StateResult result);

// A hash of a state's id, function and sls, whose two lowest bits are 0. A stored number.
using StateId = uint64_t;
StateId state_id_of(std::string_view key, Value fields);

// A state's id with its result in those bits.
using StateMark = uint64_t;
inline StateMark mark_of(StateId state, StateResult result) {
  return state | static_cast<uint64_t>(result);
}
inline StateId state_in(StateMark mark) { return mark & ~uint64_t{3}; }

// Gathers marks from the states of one return.
class StateMarks {
 public:
  StateMarks() = default;
  explicit StateMarks(Value payload);
  void add(std::string_view key, Value fields, StateResult result);

  // A msgpack array, or nothing. Of each result it has all marks, or none if they are many.
  std::string packed() const;

 private:
  std::vector<StateMark> marks_;
  std::array<int64_t, 4> counts_{};  // By result.
};

}  // namespace jobcache
