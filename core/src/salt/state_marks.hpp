// What identifies a state, across runs and across minions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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

}  // namespace jobcache
