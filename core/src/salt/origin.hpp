#pragma once

#include <jobcache/job.hpp>

#include "base/value.hpp"

namespace jobcache {

// How a job began, by a return or a load that is no publish. Never kPublished.
Origin origin_told_by(Value message);

}  // namespace jobcache
