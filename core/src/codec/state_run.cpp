#include "codec/state_run.hpp"

#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <new>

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

std::string shared_part_of(Value state, bool unchanged) {
  MapPacker part;
  for (const auto& [key, value] : state.entries()) {
    const std::string_view name = key.text();
    const bool shared = std::ranges::count(kSharedOfState, name) > 0;
    if (shared || (name == "comment" && unchanged)) part.keyed(key).value(value);
    if (name == "comment" && !unchanged) part.keyed(key).string("");
    if (name == "changes") part.keyed(key).map(0);
  }
  return part.take();
}

}  // namespace

std::string base_text_of(Value run, std::string_view minion) {
  MapPacker states;
  for_each_state(Envelope(run), [&states](std::string_view key, Value state, StateResult result) {
    states[key].raw(shared_part_of(state, result == StateResult::kOk));
  });
  MapPacker shared;
  for (const auto& [key, value] : run.entries()) {
    if (key.text() == "return") {
      shared.keyed(key).raw(states.take());
    } else {
      shared.keyed(key).value(std::ranges::count(kSharedOfReturn, key.text()) ? value : Value());
    }
  }
  return columns_of(Value::trusted(shared.take()), minion).text;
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
  return joined({text.get(), room}, coded.substr(frame), minion, size);
}

}  // namespace jobcache
