// One line of an export, in both directions. docs/migration.md specifies it.
#pragma once

#include <string>
#include <string_view>

#include "transfer/importer.hpp"

namespace jobcache {

// Without the newline. Throws kFailed for a fact that is damaged.
std::string export_line(const Fact& fact);

// Every field as it is stored, as a line of this `kind`.
std::string raw_line(const Fact& fact, std::string_view kind);

// Takes a line of an export, or a return or an event as rawfile_json writes it. Throws kInvalid.
void import_line(std::string_view line, Importer& importer);

}  // namespace jobcache
