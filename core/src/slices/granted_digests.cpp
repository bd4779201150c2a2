#include "base/registered.hpp"
#include "storage/granted_storage.hpp"

namespace jobcache {
namespace {

// Digests count every minion, and hold no results. A narrower grant reads the jobs instead.
const Registered<NoteRule> kDigestRule({Kind::kSlice, [](Fact note, const Grant& grant) {
                                          return grant.has_all_minions()
                                                     ? std::optional(std::move(note))
                                                     : std::nullopt;
                                        }});

}  // namespace
}  // namespace jobcache
