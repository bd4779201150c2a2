// At each round of upkeep a master notes in the store what the others must know of it: its
// retention settings, its clock, and how far it has shipped its spool. The note also carries
// upkeep over a restart.
#pragma once

#include <jobcache/upkeep.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core.hpp"
#include "expiry/expiry_clock.hpp"

namespace jobcache {

struct MasterNote {
  std::string master;
  std::string group;  // Its name in the store.
  Time time = 0;
  Time started = 0;
  std::string policy;                 // Empty if the note cannot be read.
  std::optional<Time> shipped_until;  // All that it received before is in the store.
  std::string clock;                  // Its ExpiryClock, packed.
  std::string progress;               // See progress.hpp.
  bool has_unknown = false;           // It holds a later release's fact, and is left to that.

  bool is_current(Time now) const;  // Whether that master lately ran upkeep.
};

std::vector<MasterNote> read_notes(Store& store);  // Sorted by master.
std::vector<MasterNote> read_notes(Core& core);

std::vector<MasterPolicy> noted_policies(Core& core);  // Of the current notes.

// Renews this master's among `notes`. It makes no store where none is.
void write_note(Core& core, const std::vector<MasterNote>& notes, const ExpiryClock& clock,
                std::string progress);

// Erases the notes of masters that have long been gone, and of `forgotten`.
void erase_old_notes(Core& core, const std::vector<MasterNote>& notes, const ExpiryClock& clock,
                     std::string_view forgotten);

// From when on the spool of some other master may hold facts; INT64_MAX if there is no other.
Time unshipped_since(const Core& core, const std::vector<MasterNote>& notes,
                     const ExpiryClock& clock);

}  // namespace jobcache
