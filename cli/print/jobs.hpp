// Jobs, minions and returns as people read them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "printer.hpp"

namespace jobcache::cli {

Job job_in(Value row);  // Of a status, a listed job or an active job.
bool has_states(Value answer);
// The jobs of a status whose returns it judges: itself, its steps and its slices, if they are
// known.
std::vector<Value> jobs_with_returns(Value status);

std::string age_text(Time then);  // In its largest unit: "2h".
std::string milliseconds_text(Value number);
std::string call_text(const Job& job);    // "cmd.run uptime shell=/bin/sh", cut if it is long.
std::string target_text(const Job& job);  // A long list is cut.
std::string author_text(const Job& job);  // Its user, or its schedule.
std::string outcome_text(bool succeeded, Value retcode);  // "failed, retcode 3"
Colour colour_of(std::string_view state);

// The jid, the state if one is given, and what was run where, by whom and when: on one line, or
// on two if the terminal is too narrow.
void print_heading(Output& output, const Job& job, std::string_view state = {});

// Names after `lead`, wrapped beneath themselves. Past `most_lines` the rest are only counted.
void print_names(Output& output, std::vector<Cell> lead, std::span<const std::string> names,
                 size_t most_lines = SIZE_MAX);

// The heading and the notes of a job's status, whose row it returns. Throws kUnknownJob.
std::string print_introduction(const Call& call, const std::string& jid);

void print_tree(Output& output, Value run);  // The jobs of a status, if it has any.
void print_state(Output& output, Value state);
void print_notes(Output& output, Value status);
void print_return(Output& output, Value answer);
bool print_withheld(Output& output, Value answer);  // False if nothing was.

}  // namespace jobcache::cli
