#include "codec/state_run.hpp"

#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/packer.hpp"
#include "salt/outcome.hpp"

namespace jobcache {
namespace {

// The higher level takes four times as long, and saves a quarter where many states differ a little.
constexpr int kQuickLevel = 1;
constexpr int kThoroughLevel = 6;
constexpr size_t kWorthMoreEffort = 512;
constexpr size_t kTooLargeForMoreEffort = 3072;

constexpr std::string_view kSharedOfReturn[] = {"cmd", "id", "fun", "out", "retcode", "success"};
constexpr std::string_view kSharedOfState[] = {"name",     "result",        "start_time",
                                               "duration", "__run_num__",   "__id__",
                                               "__sls__",  "__state_ran__", "skip_watch"};

// Any time does, since the columns leave it out.
constexpr std::string_view kSomeStart = "00:00:00.000000";

// Gives each text in `value`, but for empty ones and start times, while `each` returns true.
template <class Each>
bool all_texts(Value value, const Each& each) {
  std::string_view previous;
  for (std::string_view rest = value.bytes(); !rest.empty();) {
    const std::string_view text = Value::take_token(rest).text();
    if (std::exchange(previous, text) != "start_time" && !text.empty() && !each(text)) return false;
  }
  return true;
}

bool is_allowed(Value value, const Texts* allowed) {
  return allowed == nullptr ||
         all_texts(value, [allowed](std::string_view text) { return allowed->contains(text); });
}

// The columns leave out a run number that is its state's place. So the states behind those that are
// `left_out` are numbered anew, or none of them would look as it does in a run.
std::string shared_part_of(Value state, bool unchanged, const Texts* allowed, int64_t left_out) {
  MapPacker part;
  for (const auto& [key, value] : state.entries()) {
    if (!is_allowed(key, allowed)) continue;
    const std::string_view name = key.text();
    const bool shared =
        std::ranges::count(kSharedOfState, name) > 0 || (name == "comment" && unchanged);
    if (name == "start_time") {
      part.keyed(key).string(kSomeStart);
    } else if (name == "__run_num__" && value.integer() >= left_out) {
      part.keyed(key).integer(value.integer_or(0) - left_out);
    } else if (shared && is_allowed(value, allowed)) {
      part.keyed(key).value(value);
    } else if (name == "comment") {
      part.keyed(key).string("");
    } else if (name == "changes") {
      part.keyed(key).map(0);
    }
  }
  return part.take();
}

}  // namespace

std::string base_text_of(Value run, std::string_view minion, const Texts* allowed) {
  MapPacker states;
  int64_t left_out = 0;
  for_each_state(Envelope(run), [&](std::string_view key, Value state, StateResult result) {
    if (allowed != nullptr && !allowed->contains(key)) {
      ++left_out;
    } else {
      states[key].raw(shared_part_of(state, result == StateResult::kOk, allowed, left_out));
    }
  });
  MapPacker shared;
  for (const auto& [key, value] : run.entries()) {
    if (key.text() == "return") {
      shared.keyed(key).raw(states.take());
    } else if (is_allowed(key, allowed)) {
      const bool kept =
          std::ranges::count(kSharedOfReturn, key.text()) > 0 && is_allowed(value, allowed);
      shared.keyed(key).value(kept ? value : Value());
    }
  }
  return columns_of(Value::trusted(shared.take()), minion).text;
}

std::optional<Texts> texts_in_base(std::string_view base_text, std::string_view minion) {
  for (size_t most = 8 * base_text.size() + 1024; most < 16 * kLargestCodedRun; most *= 4) {
    const std::optional<std::string> run = joined(base_text, {}, minion, most);
    if (!run) continue;
    Texts texts;
    all_texts(Value::checked(*run, "a base", INT32_MAX), [&texts](std::string_view text) {
      texts.emplace(text);
      return true;
    });
    return texts;
  }
  return std::nullopt;
}

// One zstd frame, then the timings.
std::string Base::encode(const Columns& run) {
  std::string coded = frame_of(run.text, quick_index_, kQuickLevel);
  if (coded.size() > kWorthMoreEffort && coded.size() < kTooLargeForMoreEffort) {
    coded = frame_of(run.text, thorough_index_, kThoroughLevel);
  }
  return coded += run.timings;
}

std::string Base::frame_of(std::string_view text, Index& index, int level) const {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                ZSTD_freeCCtx);
  if (!index) index = {ZSTD_createCDict(text_.data(), text_.size(), level), ZSTD_freeCDict};
  if (!index || !context) throw std::bad_alloc();
  const size_t room = ZSTD_compressBound(text.size());
  const auto buffer = std::make_unique_for_overwrite<char[]>(room);
  const size_t size = ZSTD_compress_usingCDict(context.get(), buffer.get(), room, text.data(),
                                               text.size(), index.get());
  if (ZSTD_isError(size)) throw std::bad_alloc();
  return {buffer.get(), size};
}

std::optional<std::string> Base::decode(std::string_view coded, std::string_view minion,
                                        size_t size) const {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                ZSTD_freeDCtx);
  const size_t frame = ZSTD_findFrameCompressedSize(coded.data(), coded.size());
  const auto room = ZSTD_getFrameContentSize(coded.data(), coded.size());
  // The columns are hardly ever larger than the run.
  if (ZSTD_isError(frame) || size > kLargestCodedRun || room > 2 * size + 64) return std::nullopt;
  const auto text = std::make_unique_for_overwrite<char[]>(room);
  if (ZSTD_decompress_usingDict(context.get(), text.get(), room, coded.data(), frame, text_.data(),
                                text_.size()) != room) {
    return std::nullopt;
  }
  auto run = joined({text.get(), room}, coded.substr(frame), minion, size);
  if (run && run->size() != size) run.reset();
  return run;
}

}  // namespace jobcache
