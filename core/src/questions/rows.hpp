// The answers as msgpack maps, for jobcache_ask and for --out json. docs/api.md lists the fields.
#pragma once

#include <jobcache/questions.hpp>
#include <string>
#include <string_view>

namespace jobcache {

std::string row_of(const Status& status);
std::string row_of(const Progress& progress);
std::string row_of(const ListedJob& job);
std::string row_of(const ActiveJob& job);
std::string row_of(std::string_view jid, const ResultGroup& group);
std::string return_row(const Return& answer);  // Needs the payload.
std::string latest_row(const Return& answer, Time now);

std::string_view name_of(Outstanding::State state);
std::string_view name_of(ResultGroup::Outcome outcome);

}  // namespace jobcache
