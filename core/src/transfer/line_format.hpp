// One line of an export, in both directions. docs/export-format.md specifies it.
#pragma once

#include <string>
#include <string_view>

#include "transfer/importer.hpp"

namespace jobcache {

// An export lies between these two, so that an import can tell if it was cut short.
inline constexpr std::string_view kFirstExportLine = R"({"kind":"begin"})";
inline constexpr std::string_view kLastExportLine = R"({"kind":"end"})";

// Which of its job's lines a line is, from 1. `of` is 0 where that is not known.
struct JobPart {
  int64_t number = 0;
  int64_t of = 0;
};

// Without the newline. Throws kFailed for a fact that is damaged.
std::string export_line(const Fact& fact, JobPart part = {});

// Every field as it is stored, as a line of this `kind`.
std::string raw_line(const Fact& fact, std::string_view kind, JobPart part = {});

// Where a line lies in an export. All empty for a line that is of no export, or of no job.
struct LinePlace {
  enum { kWithin, kFirst, kLast } in_export = kWithin;
  std::string jid;
  Time time = 0;
  JobPart part;
};

// Takes a line of an export, or a return or an event as rawfile_json writes it. Throws kInvalid.
LinePlace import_line(std::string_view line, Importer& importer);

}  // namespace jobcache
