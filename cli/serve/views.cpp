#include "serve/views.hpp"

#include <chrono>
#include <jobcache/changes.hpp>

#include "base/text.hpp"
#include "serve/door.hpp"

namespace jobcache::cli {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{500};

thread_local std::function<void()> read_check;

Options for_serving(Options options) {
  options.read_only = true;
  options.log = [](LogLevel /*level*/, const std::string& message) { log_line(message); };
  options.before_read = [] {
    if (read_check) read_check();
  };
  return options;
}

}  // namespace

Views::Views(Options options)
    : options_(for_serving(std::move(options))),
      watched_(options_),
      watcher_([this] { watch(); }) {}

Views::~Views() {
  over_.set_value();
  watcher_.join();
}

Cache& Views::cache_for(const Grant& grant, bool may_be_new) {
  const std::lock_guard lock(mutex_);
  for (View& view : views_) {
    if (view.grant == grant && view.may_be_new == may_be_new) return view.cache;
  }
  Options options = options_;
  options.must_exist = !may_be_new;
  if (!grant.has_everything()) options.grant = grant;
  views_.push_back({grant, may_be_new, Cache(std::move(options))});
  remember_large_jobs(views_.back().cache);
  return views_.back().cache;
}

void Views::watch() {
  const std::future<void> over = over_.get_future();
  ChangeMark mark;
  do {
    try {
      const bool changed = has_changed(watched_, mark);
      const bool is_back = is_away_.exchange(false);
      if (changed || is_back) ++generation_;
      if (is_back) log_line("the store answers again");
    } catch (const std::exception& error) {
      if (is_away_.exchange(true)) continue;
      ++generation_;
      log_line(concat("the store is away: ", error.what()));
    }
  } while (over.wait_for(kWatchInterval) == std::future_status::timeout);
}

ReadCheck::ReadCheck(std::function<void()> check) { read_check = std::move(check); }
ReadCheck::~ReadCheck() { read_check = nullptr; }

int http_status_for(const std::exception& error) {
  const auto* own = dynamic_cast<const Error*>(&error);
  if (own == nullptr) return 500;
  if (dynamic_cast<const NotGranted*>(own) != nullptr) return 403;
  return own->code() == Error::kInvalid ? 400 : own->code() == Error::kUnknownJob ? 404 : 503;
}

}  // namespace jobcache::cli
