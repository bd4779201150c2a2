// The answers as msgpack maps, for jobcache_ask and for --out json. docs/json.md lists the fields;
// `detailed` is that of Reply.
#pragma once

#include <jobcache/questions.hpp>
#include <string>
#include <string_view>

#include "base/packer.hpp"
#include "salt/state_marks.hpp"
#include "salt/state_report.hpp"

namespace jobcache {

void pack_time(Packer& packer, std::optional<Time> time);
void pack_state(MapPacker& row, const StateReport& state);  // Its id, function, name and sls.

std::string row_of(const Status& status, bool detailed = false);
std::string row_of(const Progress& progress);
std::string row_of(const ListedJob& job);
std::string row_of(const ActiveJob& job, bool detailed);
std::string row_of(const ResultGroup& group, bool detailed);
std::string return_row(const Return& answer, bool detailed);  // Needs the payload.
std::string latest_row(const Return& answer, Time now);

std::string_view name_of(Outstanding::State state);
std::string_view name_of(ResultGroup::Outcome outcome);

}  // namespace jobcache
