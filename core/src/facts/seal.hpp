// Seals a fact's summary and payload: compressed where that pays, and checksummed together with the
// fact's other fields, so that damage shows on any backend. docs/architecture.md has the layout.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/packer.hpp"
#include "facts/fact.hpp"

namespace jobcache {

// A summary is a msgpack map with numbered keys. Each kind numbers its own from kFirstOwnField, and
// may add more at any time.
enum SummaryField { kSizeField = 0, kStoredSizeField = 1, kFirstOwnField = 2, kBaseField = 15 };

// A fact that ranks by its time, ready for seal() once any other field is set.
Fact new_fact(Space space, Kind kind, std::string_view job, std::string_view key, Stamp stamp);

// Sets `summary` and `payload` (msgpack, or empty). No other field may change afterwards. A state
// run is not compressed yet, since most stores will code it against a base.
void seal(Fact& fact, MapPacker summary = {}, std::string_view payload = {},
          bool is_state_run = false);

// `fact` as it may be written anywhere: compressed, and in need of no base. Nothing if it is so
// already. All that writes facts to a file or a store goes through this or against_base().
std::optional<Fact> self_contained(const Fact& fact);

// `head` with the payload of `whole`, self-contained, and with this rank.
Fact resealed(const Fact& head, const Fact& whole, int64_t rank);

// `run` with a payload that Base::encode() made.
Fact against_base(const Fact& run, uint64_t base_id, std::string_view coded);
bool needs_base(const Fact& fact);      // Its payload is such a one.
uint64_t base_id_of(const Fact& fact);  // From its summary alone. 0 if it has none, or is damaged.

// Whether the checksums hold: the summary's, and if `with_payload` the payload's, whose base must
// be there too.
bool intact(const Fact& fact, bool with_payload);

// The payload's bytes as given to seal(). Both this and Summary throw kFailed for a damaged fact,
// or for a codec that only a later release knows.
std::string payload_of(const Fact& fact);
std::string_view payload_of(const Fact& fact,
                            std::string& room);  // In the fact, or else in `room`.

// An opened summary. Its values live as long as both it and the fact.
class Summary {
 public:
  explicit Summary(const Fact& fact);
  Summary(const Summary&) = delete;
  Summary& operator=(const Summary&) = delete;

  Value operator[](int field) const { return fields_[field]; }
  int64_t integer(int field) const { return fields_[field].integer_or(0); }
  bool lies_in_fact() const { return expanded_.empty(); }  // Then its values outlive it.

 private:
  static constexpr int kFields = 16;

  std::string expanded_;
  Value fields_[kFields];
};

}  // namespace jobcache
