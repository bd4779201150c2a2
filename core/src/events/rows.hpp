// An event as msgpack, for jobcache_ask and the command's JSON alike.
#pragma once

#include <jobcache/events.hpp>
#include <string>

namespace jobcache {

std::string row_of(const Event& event);

// Sleeps for as long as a follower should between two looks.
void pause_following();

}  // namespace jobcache
