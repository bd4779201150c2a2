// Jobs, minions and returns as people read them.
#pragma once

#include <jobcache/questions.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command.hpp"

namespace jobcache::cli {

std::string age_text(Time then);          // In its largest unit: "2h".
std::string call_text(const Job& job);    // "cmd.run uptime shell=/bin/sh", cut if it is long.
std::string target_text(const Job& job);  // A long list is cut.
std::string outcome_text(bool succeeded, int64_t retcode);  // "failed, retcode 3"
std::string_view withheld_text(Withheld withheld);
Colour colour_of(Verdict verdict);

// The jid, the verdict if one is given, and what was run where, by whom and when: on one line, or
// on two if the terminal is too narrow.
void print_heading(Output& output, const Job& job, std::optional<Verdict> verdict);

// Names after `lead`, wrapped beneath themselves. Past `most_lines` the rest are only counted.
void print_names(Output& output, std::vector<Cell> lead, std::span<const std::string> names,
                 size_t most_lines = SIZE_MAX);

// The heading and the notes of a job's status, which it returns. Throws kUnknownJob.
Status print_introduction(Output& output, Cache& cache, const std::string& jid);

void print_state(Output& output, Cell result, const std::string& id, const std::string& function,
                 const std::string& name, std::string_view comment);
void print_notes(Output& output, const Status& status);
void print_return(Output& output, const Return& answer);

// The exit status of a listing, with a word on standard error if it is partial.
Exit listing_exit(Output& output, bool partial);

}  // namespace jobcache::cli
