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
enum SummaryField { kSizeField = 0, kStoredSizeField = 1, kFirstOwnField = 2 };

// A fact that ranks by its time, ready for seal() once any other field is set.
Fact new_fact(Space space, Kind kind, std::string_view job, std::string_view key, Stamp stamp);

// Sets `summary` and `payload` (msgpack, or empty). No other field may change afterwards.
void seal(Fact& fact, MapPacker summary = {}, std::string_view payload = {});

// Whether the checksums hold: the summary's, and the payload's if `with_payload`.
bool intact(const Fact& fact, bool with_payload);

// The payload's bytes as given to seal(). Both this and Summary throw kFailed for a damaged fact,
// or for a codec that only a later release knows.
std::string payload_of(const Fact& fact);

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
