#include "store/store.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <numeric>

#include "base/secret_url.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"
#include "store/call.hpp"
#include "store/losses.hpp"
#include "store/plugin_facts.hpp"

namespace jobcache {
namespace {

using plugin::bytes;
using plugin::view;

// In order, since most stores then answer in order, which spares sorting their many facts.
std::vector<jobcache_bytes> views_of(std::span<const std::string> texts) {
  std::vector<jobcache_bytes> views;
  views.reserve(texts.size());
  for (const std::string& text : texts) views.push_back(bytes(text));
  std::ranges::sort(views, {}, [](jobcache_bytes text) { return view(text); });
  return views;
}

bool is_hidden(const Position& group) { return group.started >= kFirstHiddenStart; }

PluginOptions checked_options(const Plugin& plugin, PluginOptions given) {
  const std::vector<std::string_view> known = split(plugin.slots.options, ' ');
  for (const auto& option : given) {
    const std::string& name = option.first;
    if (std::ranges::any_of(known, [&](std::string_view glob) { return glob_matches(glob, name); }))
      continue;
    throw Error(Error::kInvalid,
                concat("unknown option ", in_quotes(name), ": the ", plugin.name, " plugin takes ",
                       known.empty() ? "none" : plugin.slots.options, suggestion(name, known)));
  }
  return given;
}

}  // namespace

Store::Store(std::string url, const Options& options, LogLines& log, PluginOptions plugin_options)
    : url_(std::move(url)),
      name_(printable(shown_url(url_))),
      plugin_(load_plugin(plugin_name_for(url_), options.plugin_dirs)),
      plugin_options_(checked_options(plugin_, std::move(plugin_options))),
      group_(options.group),
      power_safe_(options.power_safe),
      must_exist_(options.must_exist),
      read_only_(options.read_only),
      timeout_(options.timeout),
      log_(log) {
  if (options.grant) throw beyond_grant();  // It would be read past GrantedStorage.
}

void Store::close() {
  if (is_open_) plugin_.slots.close(handle_);
  is_open_ = false;
}

bool Store::open(bool may_create) {
  if (is_open_ && (opened_for_writing_ || !may_create)) return true;
  close();
  std::vector<jobcache_option> options;
  options.reserve(plugin_options_.size());
  for (const auto& [name, value] : plugin_options_)
    options.push_back({name.c_str(), value.c_str()});
  const jobcache_settings settings{sizeof settings, url_.c_str(), group_.c_str(), may_create,
                                   power_safe_,     read_only_,   options.data(), options.size()};
  Call call(*this);
  const int status = plugin_.slots.open(&call, &settings, &handle_);
  if (status == JOBCACHE_PLUGIN_ABSENT && !may_create) return false;
  is_open_ = status == JOBCACHE_PLUGIN_OK;
  opened_for_writing_ = may_create;
  call.check(status);
  // A plugin with a feed migrates as it writes; an older one has to be asked.
  if (may_create && !has_feed()) format(kFormatWithBases);
  return true;
}

bool Store::exists() { return open(false); }

bool Store::open_for_reading() {
  if (plugin_.is_sink()) {
    throw Error(Error::kInvalid,
                concat(name_, " is a sink, which cannot be read; list it under jobcache.mirrors"));
  }
  if (open(false)) return true;
  if (!must_exist_) return false;
  throw Error(Error::kInvalid, concat("there is no job cache at ", name_,
                                      "; check the URL, or let a master store its first job"));
}

void Store::require_writable() const {
  if (!read_only_) return;
  throw Error(Error::kInvalid,
              concat(name_, " was opened with read_only; leave that out to change it"));
}

void Store::open_for_writing() {
  require_writable();
  if (plugin_.is_sink()) {
    throw Error(Error::kInvalid,
                concat(name_, " is a sink that the shipper feeds; list it under jobcache.mirrors"));
  }
  open(true);
}

std::vector<jobcache_receipt> Store::put(std::span<const Fact> facts, Kinds guarded) {
  std::vector<Offer> offers;
  offers.reserve(facts.size());
  for (const Fact& fact : facts) offers.push_back({&fact, &fact});
  return put_offers(offers, guarded);
}

std::vector<jobcache_receipt> Store::put_offers(std::span<const Offer> offers, Kinds guarded) {
  if (offers.empty()) return {};
  open_for_writing();
  const auto identity = [offers](size_t i) { return offers[i].stored->identity(); };
  std::vector<jobcache_receipt> receipts(offers.size());
  std::vector<size_t> order(offers.size());
  std::iota(order.begin(), order.end(), 0);
  // The sort gives all writers one order to lock in, and brings repeats together.
  std::sort(order.begin(), order.end(), [&](size_t left, size_t right) {
    const auto relation = identity(left) <=> identity(right);
    return relation != 0 ? relation < 0 : left < right;
  });
  while (!order.empty()) {
    std::vector<size_t> repeats;
    size_t count = 1;
    for (size_t i = 1; i < order.size(); ++i) {
      if (identity(order[i]) == identity(order[count - 1])) {
        repeats.push_back(order[i]);
      } else {
        order[count++] = order[i];
      }
    }
    std::vector<Offer> distinct(count);
    for (size_t i = 0; i < count; ++i) distinct[i] = offers[order[i]];
    const auto given = put_distinct(distinct, guarded);
    for (size_t i = 0; i < count; ++i) receipts[order[i]] = given[i];
    order = std::move(repeats);
  }
  return receipts;
}

std::vector<jobcache_receipt> Store::put_distinct(std::span<const Offer> offers, Kinds guarded) {
  PluginFacts facts(offers.size());
  std::list<Fact> compressed;
  for (const auto& [stored, plain] : offers) {
    std::optional<Fact> packed = stored == plain ? self_contained(*plain) : std::nullopt;
    facts.add(packed ? compressed.emplace_back(std::move(*packed)) : *stored);
    if (plugin_.slots.reports != 0) facts.report(*plain);
  }
  std::vector<jobcache_receipt> given(offers.size());
  Call call(*this);
  call.guarded_kinds = guarded;
  call.check(plugin_.slots.put(handle_, &call, facts.facts().data(), offers.size(), given.data()));
  return given;
}

void Store::hand_over(std::span<const jobcache_fact> facts, Answer& answer) {
  require_writable();
  open(true);
  std::vector<jobcache_receipt> receipts(facts.size());
  Call call(*this);
  const int status = plugin_.slots.put(handle_, &call, facts.data(), facts.size(), receipts.data());
  answer = call.answer;
  answer.refused = status == JOBCACHE_PLUGIN_REFUSED;
  call.check(status);
}

std::vector<Fact> Store::read(const ReadQuery& query) {
  if (!open_for_reading() || query.jobs.empty()) return {};
  const auto jobs = views_of(query.jobs);
  const auto keys = views_of(query.keys);
  const jobcache_read_query asked{sizeof asked, static_cast<uint8_t>(query.space),
                                  jobs.data(),  jobs.size(),
                                  keys.data(),  keys.size(),
                                  query.kinds,  query.payloads & query.kinds};
  Call call(*this);
  call.check(plugin_.slots.read(handle_, &call, &asked));
  if (call.may_have_skipped()) {
    for (const std::string& job : query.jobs) losses_.insert({query.space, job});
  }
  return std::move(call.facts);
}

std::vector<Position> Store::scan(const ScanQuery& query) {
  if (query.space != Space::kNotes) return scan_with_hidden(query);
  std::vector<Position> found;
  for (ScanQuery rest = query; rest.limit > 0; rest.limit = query.limit - found.size()) {
    const std::vector<Position> page = scan_with_hidden(rest);
    std::ranges::remove_copy_if(page, std::back_inserter(found), is_hidden);
    if (page.size() < rest.limit || (!query.newest_first && is_hidden(page.back()))) break;
    rest.after = page.back();
  }
  return found;
}

std::vector<Position> Store::scan_with_hidden(const ScanQuery& query) {
  if (!open_for_reading() || query.limit == 0) return {};
  const jobcache_scan_query asked{sizeof asked,           static_cast<uint8_t>(query.space),
                                  query.newest_first,     query.after.started,
                                  bytes(query.after.job), query.limit};
  Call call(*this);
  call.check(plugin_.slots.scan(handle_, &call, &asked));
  if (call.may_have_skipped()) losses_.insert({query.space});
  return std::move(call.jobs);
}

std::vector<Fact> Store::history(const HistoryQuery& query) {
  if (!open_for_reading()) return {};
  if (plugin_.slots.history == nullptr) return history_by_reading_all(query);
  const auto keys = views_of(query.keys);
  const jobcache_history_query asked{sizeof asked, static_cast<uint8_t>(query.kind), keys.data(),
                                     keys.size(), query.limit};
  Call call(*this);
  call.check(plugin_.slots.history(handle_, &call, &asked));
  if (call.may_have_skipped()) losses_.insert({Space::kJobs});
  return std::move(call.facts);
}

std::vector<Fact> Store::history_by_reading_all(const HistoryQuery& query) {
  std::map<std::string, std::multimap<Time, Fact>> newest;
  for (ScanQuery page{.limit = 64};;) {
    const std::vector<Position> positions = scan(page);
    const auto jobs = jobs_of(positions);
    for (Fact& fact : read({.jobs = jobs, .kinds = kinds(query.kind), .keys = query.keys})) {
      auto& of_key = newest[fact.key];
      of_key.emplace(Time{fact.time}, std::move(fact));
      if (query.limit > 0 && of_key.size() > query.limit) of_key.erase(of_key.begin());
    }
    if (positions.size() < page.limit) break;
    page.after = positions.back();
  }
  std::vector<Fact> facts;
  for (auto& of_key : newest) {
    for (auto& entry : of_key.second) facts.push_back(std::move(entry.second));
  }
  return facts;
}

std::vector<int64_t> Store::count_returns(std::span<const std::string> jobs) {
  std::vector<int64_t> returns(jobs.size());
  if (plugin_.slots.count_returns == nullptr || jobs.empty() || !open_for_reading()) return returns;
  std::vector<jobcache_bytes> names;
  for (const std::string& job : jobs) names.push_back(bytes(job));
  Call call(*this);
  call.check(
      plugin_.slots.count_returns(handle_, &call, names.data(), names.size(), returns.data()));
  return returns;
}

FeedPage Store::feed(std::string_view cursor, size_t limit) {
  if (!open_for_reading() || !has_feed()) return {.too_old = true};
  const jobcache_feed_query asked{sizeof asked, bytes(cursor), std::max<size_t>(limit, 1)};
  Call call(*this);
  call.check(plugin_.slots.feed(handle_, &call, &asked));
  if (call.page.too_old) return {.cursor = std::move(call.page.cursor), .too_old = true};
  return std::move(call.page);
}

void Store::erase(std::span<Erasure> jobs) {
  require_writable();
  if (!open_for_reading() || jobs.empty()) return;
  std::vector<jobcache_erasure> asked;
  asked.reserve(jobs.size());
  for (const Erasure& job : jobs) {
    asked.push_back({static_cast<uint8_t>(job.space), bytes(job.job), job.newest, 0});
  }
  take_losses();
  Call call(*this);
  call.check(plugin_.slots.erase(handle_, &call, asked.data(), asked.size()));
  for (size_t i = 0; i < jobs.size(); ++i) jobs[i].erased = asked[i].erased != 0;
  record_dropped();  // On a full disk, erasing may have had to tidy.
}

bool Store::tidy() {
  require_writable();
  if (plugin_.slots.tidy == nullptr || !open_for_reading()) return false;
  int more = 0;
  take_losses();
  Call call(*this);
  call.check(plugin_.slots.tidy(handle_, &call, &more));
  record_dropped();
  return more != 0;
}

void Store::record_dropped() {
  dropped_.merge(take_losses());
  try {
    record_losses(*this, dropped_);
    dropped_.clear();
  } catch (const Error& error) {  // A full disk has room after the next steps.
    log_.emplace_back(LogLevel::kWarning, concat("a loss is not on record yet: ", error.what()));
  }
}

void Store::put_spare(std::string_view name, std::string_view held) {
  require_writable();
  if (!open(!held.empty())) return;
  Call call(*this);
  call.check(plugin_.slots.put_spare(handle_, &call, bytes(name), bytes(held)));
}

std::vector<Fact> Store::spares_named(std::string_view name) {
  if (!keeps_spares() || !open_for_reading()) return {};
  Call call(*this);
  call.check(plugin_.slots.read_spares(handle_, &call, bytes(name)));
  return std::move(call.facts);
}

std::vector<std::string> Store::read_spare(std::string_view name) {
  std::vector<std::string> copies;
  for (Fact& spare : spares_named(name)) copies.push_back(std::move(spare.payload));
  return copies;
}

std::vector<std::string> Store::list_spares() {
  std::vector<std::string> names;
  for (Fact& spare : spares_named({})) names.push_back(std::move(spare.job));
  sort_distinct(names);
  return names;
}

jobcache_about Store::describe() {
  jobcache_about about{sizeof about};
  if (plugin_.slots.describe == nullptr || !open(false)) return about;
  Call call(*this);
  call.check(plugin_.slots.describe(handle_, &call, &about));
  return about;
}

int64_t Store::format(int64_t at_least) {
  if (at_least > 0) require_writable();
  if (!open(false)) return 0;
  int64_t format = 1;
  if (!may_hold_bases()) return format;
  Call call(*this);
  call.check(plugin_.slots.raise_format(handle_, &call, at_least, &format));
  return format;
}

std::vector<std::string> Store::examine(jobcache_examination examination) {
  if (examination == JOBCACHE_EXAMINE_REPAIR) require_writable();
  if (plugin_.slots.examine == nullptr || !open(false)) return {};
  Call call(*this);
  const int status = plugin_.slots.examine(handle_, &call, examination);
  std::vector<std::string> findings;
  if (status == JOBCACHE_PLUGIN_OK) findings.swap(call.warnings);
  call.check(status);
  return findings;
}

std::vector<std::string> jobs_of(std::span<const Position> positions) {
  std::vector<std::string> jobs;
  jobs.reserve(positions.size());
  for (const Position& position : positions) jobs.push_back(position.job);
  return jobs;
}

}  // namespace jobcache
