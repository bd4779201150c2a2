// Codes a state run against a base: the columns of an earlier run, which serve zstd as a
// dictionary. docs/state-runs.md has the layout.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "codec/columns.hpp"

struct ZSTD_CDict_s;

namespace jobcache {

// A run is coded only up to this size, which bounds the memory that coding takes.
inline constexpr size_t kLargestCodedRun = size_t{8} << 20;

// A base would cost a smaller run more than it saves.
inline bool is_worth_coding(int64_t states, size_t size) {
  return states >= 10 && size >= 1024 && size <= kLargestCodedRun;
}

using Texts = std::set<std::string, std::less<>>;

// The text of a base made from `run`. It holds the states' keys, names and sls files, and the
// comments of those that succeeded without a change. It holds no changes and no arguments.
// With `allowed`, whatever has any other text in it is left out.
std::string base_text_of(Value run, std::string_view minion, const Texts* allowed = nullptr);

// The texts that a base holds, as they would read in a run of `minion`. Nothing if it is malformed.
std::optional<Texts> texts_in_base(std::string_view base_text, std::string_view minion);

// For one thread at a time.
class Base {
 public:
  explicit Base(std::string text) : text_(std::move(text)) {}
  const std::string& text() const { return text_; }

  std::string encode(const Columns& run);

  // The `size` bytes of the run, or nothing if `coded` does not make as many. Any bytes are safe.
  std::optional<std::string> decode(std::string_view coded, std::string_view minion,
                                    size_t size) const;

 private:
  using Index = std::shared_ptr<ZSTD_CDict_s>;  // Made when first used.

  std::string frame_of(std::string_view text, Index& index, int level) const;

  std::string text_;
  Index quick_index_, thorough_index_;
};

}  // namespace jobcache
