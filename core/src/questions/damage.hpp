// How an answer tells of damage.
#pragma once

#include <jobcache/ask.hpp>

#include "storage/storage.hpp"

namespace jobcache {

// Storage::history, which also sets `damaged` if a fact may have been passed over.
Facts read_history(Storage& storage, const HistoryQuery& query, bool& damaged);

// The exit status of a listing, with a note if it met damage.
Exit exit_of_reading(bool partial, bool damaged, const Reply& reply);

}  // namespace jobcache
