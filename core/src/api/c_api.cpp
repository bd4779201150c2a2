// The C API. No exception crosses it.
#include <jobcache/jobcache.h>

#include <algorithm>
#include <cstring>
#include <jobcache/cache.hpp>
#include <jobcache/events.hpp>

#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "question.hpp"
#include "rosters.hpp"

struct jobcache_cache {
  jobcache::Cache cache;
};

namespace jobcache {
namespace {

thread_local std::string last_error;
thread_local Exit last_exit = Exit::kFine;

struct Stopped {};

// The items of a msgpack array. The depth limit is left to whoever takes each item.
std::vector<std::string_view> items_of(std::string_view array, std::string_view what) {
  const Value list = Value::checked(array, what, INT32_MAX);
  if (!list.is(Value::Type::kArray))
    throw Error(Error::kInvalid, concat(what, " must be an array"));
  std::vector<std::string_view> items;
  items.reserve(list.size());
  for (const Value item : list.items()) items.push_back(item.bytes());
  return items;
}

std::vector<std::string> minions_of(std::string_view array) {
  std::vector<std::string> minions;
  for (const std::string_view item : items_of(array, "the list of minions")) {
    const Value id = Value::trusted(item);
    if (!id.is_text() && !id.is(Value::Type::kInt)) {
      throw Error(Error::kInvalid, "the list of minions holds something that is not an id");
    }
    minions.push_back(text_or_json(id));
  }
  return minions;
}

Options options_of(const char* config, const jobcache_host* given_host) {
  jobcache_host host{};
  if (given_host != nullptr) {
    std::memcpy(&host, given_host, std::min(given_host->struct_size, sizeof host));
  }
  Options options = Options::from_config(config != nullptr ? config : "");
  if (host.log != nullptr) {
    options.log = [host](LogLevel level, const std::string& message) {
      host.log(host.context, static_cast<int>(level), message.c_str());
    };
  }
  if (host.now != nullptr) options.clock = [host] { return host.now(host.context); };
  if (host.lenient == 0 && !options.problems.empty()) {
    throw Error(Error::kInvalid, join(options.problems, ". Also: "));
  }
  for (const std::string& problem : options.problems) {
    const bool of_mirror = std::ranges::count(options.mirrors, problem, &Mirror::problem) > 0;
    log(options, LogLevel::kError,
        concat("wrong configuration, so ",
               of_mirror ? "a mirror waits: " : "expiry is off: ", problem));
  }
  return options;
}

// Keeps the message of the exception being handled, and gives its status.
jobcache_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Stopped&) {
    last_error = "the row callback ended the call";
    return JOBCACHE_STOPPED;
  } catch (const Error& error) {
    last_error = error.what();
    return static_cast<jobcache_status>(error.code());
  } catch (const std::exception& error) {
    last_error = error.what();
  } catch (...) {
    last_error = "a callback threw something that is not a std::exception";
  }
  return JOBCACHE_FAILED;
}

// Runs `body` on the handle's cache.
template <class Body>
jobcache_status c_call(jobcache_cache* handle, const Body& body) noexcept {
  try {
    if (handle == nullptr) throw Error(Error::kInvalid, "the cache is NULL; call jobcache_open");
    body(handle->cache);
    return JOBCACHE_OK;
  } catch (...) {
    return status_of_exception();
  }
}

std::string packed_table() {
  constexpr std::string_view kUses[] = {"option", "positional", "required"};
  MapPacker table;
  for (const Question& question : questions()) {
    MapPacker entry;
    entry["summary"].text(question.summary);
    entry["command"].text(question.command);
    entry["runner_key"].text(question.runner_key);
    entry["one_row"].boolean(question.one_row);
    entry["writes"].boolean(question.writes);
    Packer& parameters = entry["parameters"].array(question.parameters.size());
    for (const Parameter& parameter : question.parameters) {
      MapPacker each;
      each["name"].text(parameter.name);
      each["placeholder"].text(parameter.placeholder);
      each["help"].text(parameter.help);
      each["use"].text(kUses[parameter.use]);
      each["repeats"].boolean(parameter.repeats());
      parameters.raw(each.take());
    }
    table[question.name].raw(entry.take());
  }
  return table.take();
}

std::string_view c_text(const char* data, size_t size) {
  return data == nullptr ? std::string_view() : std::string_view(data, size);
}

}  // namespace
}  // namespace jobcache

using jobcache::c_call;
using jobcache::c_text;
using jobcache::Cache;
using jobcache::Error;
using jobcache::Value;

const char* jobcache_version(void) { return jobcache::version(); }

const char* jobcache_last_error(void) { return jobcache::last_error.c_str(); }

jobcache_status jobcache_open(const char* config, const jobcache_host* host,
                              jobcache_cache** cache) {
  try {
    if (cache == nullptr)
      throw Error(Error::kInvalid, "jobcache_open has nowhere to put the cache");
    *cache = nullptr;
    *cache = new jobcache_cache{Cache(jobcache::options_of(config, host))};
    return JOBCACHE_OK;
  } catch (...) {
    return jobcache::status_of_exception();
  }
}

void jobcache_close(jobcache_cache* cache) { delete cache; }

jobcache_status jobcache_new_jid(jobcache_cache* cache, char jid[JOBCACHE_JID_SIZE]) {
  return c_call(cache,
                [&](Cache& own) { jid[own.new_jid().copy(jid, JOBCACHE_JID_SIZE - 1)] = '\0'; });
}

jobcache_status jobcache_set_nocache(jobcache_cache* cache, const char* jid, size_t jid_size) {
  return c_call(cache, [&](Cache& own) { own.set_nocache(c_text(jid, jid_size)); });
}

jobcache_status jobcache_save_load(jobcache_cache* cache, const char* jid, size_t jid_size,
                                   const char* load, size_t load_size, const char* minions,
                                   size_t minions_size) {
  return c_call(cache, [&](Cache& own) {
    std::optional<std::vector<std::string>> ids;
    if (minions != nullptr) ids = jobcache::minions_of({minions, minions_size});
    own.save_load(c_text(jid, jid_size), c_text(load, load_size), ids);
  });
}

jobcache_status jobcache_save_minions(jobcache_cache* cache, const char* jid, size_t jid_size,
                                      const char* minions, size_t minions_size, const char* syndic,
                                      size_t syndic_size) {
  return c_call(cache, [&](Cache& own) {
    own.save_minions(c_text(jid, jid_size), jobcache::minions_of(c_text(minions, minions_size)),
                     c_text(syndic, syndic_size));
  });
}

jobcache_status jobcache_save_roster(jobcache_cache* cache, const char* jid, size_t jid_size,
                                     const char* roster, size_t roster_size) {
  return c_call(cache, [&](Cache& own) {
    jobcache::save_roster(own.core(), c_text(jid, jid_size),
                          jobcache::Value::checked(c_text(roster, roster_size), "the roster"));
  });
}

jobcache_status jobcache_save_return(jobcache_cache* cache, const char* payload, size_t size,
                                     int* added) {
  return c_call(cache, [&](Cache& own) {
    const bool is_new = own.save_return(c_text(payload, size));
    if (added != nullptr) *added = is_new ? 1 : 0;
  });
}

jobcache_status jobcache_save_returns(jobcache_cache* cache, const char* payloads, size_t size) {
  return c_call(cache, [&](Cache& own) {
    own.save_returns(jobcache::items_of(c_text(payloads, size), "the list of returns"));
  });
}

jobcache_status jobcache_save_end_time(jobcache_cache* cache, const char* jid, size_t jid_size,
                                       const char* text) {
  return c_call(cache, [&](Cache& own) {
    own.save_end_time(c_text(jid, jid_size), text != nullptr ? text : "");
  });
}

jobcache_status jobcache_save_events(jobcache_cache* cache, const char* events, size_t size) {
  return c_call(cache, [&](Cache& own) { jobcache::save_events(own, c_text(events, size)); });
}

jobcache_status jobcache_ask(jobcache_cache* cache, const char* name, jobcache_format format,
                             const char* request, size_t request_size, jobcache_row_callback row,
                             void* context) {
  const bool json = format == JOBCACHE_JSON;
  const auto give = [&](std::string_view packed) {
    if (row == nullptr) return;
    const std::string text = json ? jobcache::to_json(Value::trusted(packed)) : "";
    const std::string_view out = json ? text : packed;
    if (row(context, out.data(), out.size()) != 0) throw jobcache::Stopped();
  };
  const auto give_nil = [&](auto... /*progress*/) { give(jobcache::Packer().nil().bytes()); };
  const jobcache_status status = c_call(cache, [&](Cache& own) {
    std::string bytes(c_text(request, request_size));
    if (json && !bytes.empty()) bytes = jobcache::from_json(bytes);
    jobcache::last_exit = jobcache::ask(own, name != nullptr ? name : "", bytes, {give, give_nil});
  });
  const bool partial = status == JOBCACHE_OK && jobcache::last_exit == jobcache::Exit::kUnreachable;
  return partial ? JOBCACHE_PARTIAL : status;
}

int jobcache_exit_status(void) { return static_cast<int>(jobcache::last_exit); }

const char* jobcache_questions(void) {
  static const std::string table = jobcache::to_json(Value::trusted(jobcache::packed_table()));
  return table.c_str();
}
