#include "storage/mirror_queue.hpp"

#include <algorithm>
#include <fstream>
#include <map>

#include "base/hash.hpp"
#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "spool/delivery.hpp"
#include "storage/mirror_filter.hpp"

namespace jobcache {

// Without the password, which an operator may correct while copies wait.
std::string id_of(const Mirror& mirror) {
  return hex(hash(printable(mirror.name.empty() ? without_password(mirror.url) : mirror.name)));
}

std::string mirror_folder(std::string_view id, const Options& options) {
  return concat(options.spool_dir, "/mirror-", id);
}

Time first_write_for(std::string_view id, const Options& options) {
  Time time = 0;
  const bool known =
      !options.spool_dir.empty() && std::ifstream(mirror_folder(id, options) + "/since") >> time;
  return known ? time : INT64_MAX;
}

std::string shown_name(const Mirror& mirror, const Options& options) {
  if (!mirror.name.empty()) return printable(mirror.name);
  const std::string shown = shown_url(mirror.url);
  int earlier = 0;
  for (const Mirror& other : options.mirrors) {
    if (!other.name.empty()) continue;
    if (other.url == mirror.url) break;
    earlier += shown_url(other.url) == shown ? 1 : 0;
  }
  return printable(earlier == 0 ? shown : concat(shown, " #", earlier + 1));
}

MirrorQueue::MirrorQueue(const Mirror& mirror, const Options& options, LogLines& lines,
                         LoadReader reader)
    : settings(mirror),
      log(lines),
      read_loads(std::move(reader)),
      spool(options.spool_dir.empty() ? "" : mirror_folder(id_of(mirror), options),
            {.name = shown_name(mirror, options),
             .mirror = true,
             .outage = concat("mirror outage: ", mirror.name, mirror.name.empty() ? "" : ": ")},
            options, lines),
      options_(options),
      is_sink_(has_filter(mirror) || !mirror.options.empty()) {
  try {
    const Plugin plugin = load_plugin(plugin_name_for(mirror.url), options.plugin_dirs);
    is_sink_ = plugin.is_sink() || has_filter(mirror);
    is_loaded_ = true;
  } catch (const Error&) {
    // The shipper meets the same error, and logs it.
  }
}

void MirrorQueue::close() {
  if (store) store->close();
  spool.close();
}

// The shipper may first run much later, and must then tell these jobs from older history.
void MirrorQueue::note_first_write(std::span<const Fact> facts) {
  if (noted_first_write_ || (settings.send & Mirror::kJobs) == 0) return;
  const std::string line = concat(std::ranges::min(facts, {}, &Fact::time).time, "\n");
  if (first_write_for(id_of(settings), options_) == INT64_MAX) {
    const plugin::Folder folder(spool.folder(), options_.group, true);
    if (write(folder.open("since", O_WRONLY | O_CREAT).get(), line.data(), line.size()) < 0) {
      throw plugin::system_failure("write", folder.path_of("since"));
    }
  }
  noted_first_write_ = true;
}

std::vector<Fact> MirrorQueue::news_for_sink(std::span<const Fact> facts,
                                             std::span<const jobcache_receipt> receipts) {
  std::map<std::string_view, const Fact*> loads;
  for (const Fact& fact : facts) {
    if (fact.kind == Kind::kLoad) loads[fact.job] = &fact;
  }
  std::vector<Fact> news;
  for (size_t i = 0; i < facts.size(); ++i) {
    const Fact& fact = facts[i];
    if (!is_news(fact, receipts[i])) continue;
    if (is_sent(settings, fact, loads[fact.job], false)) news.push_back(fact);
  }
  std::ranges::stable_sort(news, {}, &Fact::time);  // The shipper sorts them by identity.
  return news;
}

// A store merges repeats itself, so it gets each write at once. A sink cannot, and waits until the
// store has said what is new. A mirror whose plugin did not load may be either.
void MirrorQueue::offer(std::span<const Fact> facts, std::span<const jobcache_receipt> receipts,
                        Stage stage) {
  try {
    if (!spool.exists()) {
      throw Error(Error::kInvalid,
                  concat(spool.label().name, " is fed from a spool; set jobcache.spool_dir"));
    }
    if (stage != Stage::kShipped) note_first_write(facts);
    if (is_sink_ ? stage == Stage::kQueued : stage == Stage::kShipped && is_loaded_) return;
    std::vector<Fact> copies;
    if (is_sink_) copies = news_for_sink(facts, receipts);
    for (size_t i = 0; i < facts.size() && !is_sink_; ++i) {
      if (receipts[i].verdict != JOBCACHE_DROPPED) copies.push_back(facts[i]);
    }
    if (copies.empty()) return;
    spool.queue().add(copies);
    loses_writes_ = false;
  } catch (const std::exception& error) {
    if (std::exchange(loses_writes_, true)) return;
    log.emplace_back(LogLevel::kError, concat("a mirror is missing writes: ", error.what()));
  }
}

}  // namespace jobcache
