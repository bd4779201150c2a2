// The options that choose jobs, for every command that takes them.
#pragma once

#include <jobcache/questions.hpp>
#include <vector>

#include "command.hpp"

namespace jobcache::cli {

std::vector<Parameter> job_filter_parameters();
JobFilter job_filter_from(const Arguments& arguments, Time now);

}  // namespace jobcache::cli
