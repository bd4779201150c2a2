// Turns a small C++ class into a jobcache plugin. plugin.h states what each slot promises.
//
//   class MyStore {
//    public:
//     MyStore(Call& call, const jobcache_settings& settings);
//     void put(Call&, std::span<const jobcache_fact>, std::span<jobcache_receipt>);
//     // A store adds these three:
//     void read(Call&, const jobcache_read_query&);
//     void scan(Call&, const jobcache_scan_query&);
//     void erase(Call&, std::span<jobcache_erasure>);
//     // and any of these:
//     void history(Call&, const jobcache_history_query&);
//     bool tidy(Call&);  // true: there is more to do
//     void describe(Call&, jobcache_about&);
//     void examine(Call&, jobcache_examination);
//     int64_t raise_format(Call&, int64_t at_least);
//     void count_returns(Call&, std::span<const jobcache_bytes> jobs, std::span<int64_t> returns);
//     void feed(Call&, const jobcache_feed_query&);  // ends with Call::cursor
//     void put_spare(Call&, std::string_view name, std::string_view bytes);
//     void read_spares(Call&, std::string_view name);  // answers with Call::spare
//     static const char* schema();
//     static constexpr bool kReports = true;  // put wants all of jobcache_columns
//     static constexpr bool kGuardsKinds = true;  // put passes Call::guarded_kinds to contest
//     static constexpr bool kReportsLosses = true;  // calls Call::lost for all that it skips
//     static constexpr const char* kOptions = "channel headers.*";
//     static constexpr bool kQueued = true;  // a sink that takes facts in order; see Call::took
//   };
//   JOBCACHE_PLUGIN(MyStore, "keeps jobs in ...")
//
// To fail, throw Failure. Any other exception counts as JOBCACHE_PLUGIN_FAILED; none escapes.
#pragma once

#include <jobcache/plugin.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace jobcache::plugin {

inline std::string_view view(jobcache_bytes bytes) { return {bytes.data, bytes.size}; }
inline jobcache_bytes bytes(std::string_view text) { return {text.data(), text.size()}; }

// Joins texts and integers, for messages.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string out;
  const auto append = [&out](const auto& part) {
    if constexpr (std::is_integral_v<std::remove_cvref_t<decltype(part)>>) {
      out += std::to_string(part);
    } else {
      out += part;
    }
  };
  (append(parts), ...);
  return out;
}

// Whether `offered` takes the place of `stored`.
inline bool outranks(const jobcache_fact& offered, const jobcache_fact& stored) {
  return std::tuple(offered.rank, view(offered.master), offered.digest) <
         std::tuple(stored.rank, view(stored.master), stored.digest);
}

inline bool has_kind(uint32_t kinds, uint8_t kind) {
  return kind < 32 && (kinds & JOBCACHE_KIND_BIT(kind)) != 0;
}

// The receipt for offering a fact whose identity `stored` already has.
inline jobcache_receipt contest(const jobcache_fact& offered, const jobcache_fact& stored,
                                uint32_t guarded_kinds = 0) {
  const bool barred = has_kind(guarded_kinds, offered.kind) && offered.digest != stored.digest;
  return {!barred && outranks(offered, stored) ? JOBCACHE_REPLACED : JOBCACHE_KEPT, stored.rank,
          stored.digest};
}

// Whether the offered fact is now the store's, and so belongs in the feed.
inline bool is_stored(const jobcache_receipt& receipt) {
  return receipt.verdict == JOBCACHE_ADDED || receipt.verdict == JOBCACHE_REPLACED;
}

inline bool is_read_only(const jobcache_settings& settings) {
  return JOBCACHE_HAS(&settings, read_only) && settings.read_only != 0;
}

inline std::span<const jobcache_option> options(const jobcache_settings& settings) {
  if (!JOBCACHE_HAS(&settings, option_count)) return {};
  return {settings.options, settings.option_count};
}

// Valid until `open` returns.
inline std::optional<std::string_view> option(const jobcache_settings& settings,
                                              std::string_view name) {
  for (const jobcache_option& each : options(settings)) {
    if (each.name == name) return each.value;
  }
  return std::nullopt;
}

class Failure : public std::runtime_error {
 public:
  Failure(jobcache_plugin_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  jobcache_plugin_status status() const { return status_; }

 private:
  jobcache_plugin_status status_;
};

// The host's side of one call. Do not keep it.
class Call {
 public:
  explicit Call(jobcache_call* call) : call_(call) {}

  std::chrono::milliseconds timeout() const { return std::chrono::milliseconds(call_->timeout_ms); }
  uint32_t guarded_kinds() const {
    return JOBCACHE_HAS(call_, guarded_kinds) ? call_->guarded_kinds : 0;
  }
  void took(size_t count) {
    if (JOBCACHE_HAS(call_, took)) call_->took(call_, count);
  }
  void pause(std::chrono::milliseconds length) {
    if (!JOBCACHE_HAS(call_, pause)) return;
    call_->pause(call_, static_cast<uint32_t>(std::clamp<int64_t>(length.count(), 0, UINT32_MAX)));
  }
  void warn(const std::string& message) { call_->warn(call_, message.c_str()); }
  void yield(const jobcache_fact& fact) { call_->fact(call_, &fact); }
  void yield(std::string_view job, int64_t started) { call_->job(call_, bytes(job), started); }
  void change(const jobcache_change& change) { call_->change(call_, &change); }
  void spare(std::string_view name, std::string_view held = {}) {
    yield(jobcache_fact{.job = bytes(name), .payload = bytes(held)});
  }
  void cursor(std::string_view cursor, jobcache_feed_end end) {
    call_->cursor(call_, bytes(cursor), end);
  }
  void lost(jobcache_loss loss) {  // Sets its struct_size.
    loss.struct_size = sizeof loss;
    if (JOBCACHE_HAS(call_, lost)) call_->lost(call_, &loss);
  }

 private:
  jobcache_call* call_;
};

namespace detail {

template <class Body>
int guarded(jobcache_call* raw, const Body& body) noexcept {
  try {
    Call call(raw);
    body(call);
    return JOBCACHE_PLUGIN_OK;
  } catch (const Failure& failure) {
    raw->fail(raw, failure.what());
    return failure.status();
  } catch (const std::exception& error) {
    raw->fail(raw, error.what());
  } catch (...) {
    raw->fail(raw, "the plugin threw something that is not a std::exception");
  }
  return JOBCACHE_PLUGIN_FAILED;
}

template <class Store>
void fill_store_slots(jobcache_plugin& table) {
  table.read = [](void* store, jobcache_call* raw, const jobcache_read_query* query) {
    return guarded(raw, [&](Call& call) { static_cast<Store*>(store)->read(call, *query); });
  };
  table.scan = [](void* store, jobcache_call* raw, const jobcache_scan_query* query) {
    return guarded(raw, [&](Call& call) { static_cast<Store*>(store)->scan(call, *query); });
  };
  table.erase = [](void* store, jobcache_call* raw, jobcache_erasure* jobs, size_t count) {
    return guarded(raw, [&](Call& call) {
      static_cast<Store*>(store)->erase(call, {jobs, count});
    });
  };
}

template <class Store>
void fill_optional_slots(jobcache_plugin& table) {
  if constexpr (requires { &Store::history; }) {
    table.history = [](void* store, jobcache_call* raw, const jobcache_history_query* query) {
      return guarded(raw, [&](Call& call) { static_cast<Store*>(store)->history(call, *query); });
    };
  }
  if constexpr (requires { &Store::tidy; }) {
    table.tidy = [](void* store, jobcache_call* raw, int* more) {
      return guarded(raw, [&](Call& call) { *more = static_cast<Store*>(store)->tidy(call); });
    };
  }
  if constexpr (requires { &Store::describe; }) {
    table.describe = [](void* store, jobcache_call* raw, jobcache_about* about) {
      return guarded(raw, [&](Call& call) { static_cast<Store*>(store)->describe(call, *about); });
    };
  }
  if constexpr (requires { &Store::examine; }) {
    table.examine = [](void* store, jobcache_call* raw, int examination) {
      return guarded(raw, [&](Call& call) {
        static_cast<Store*>(store)->examine(call, static_cast<jobcache_examination>(examination));
      });
    };
  }
  if constexpr (requires { &Store::raise_format; }) {
    table.raise_format = [](void* store, jobcache_call* raw, int64_t at_least, int64_t* format) {
      return guarded(raw, [&](Call& call) {
        *format = static_cast<Store*>(store)->raise_format(call, at_least);
      });
    };
  }
  if constexpr (requires { &Store::count_returns; }) {
    table.count_returns = [](void* store, jobcache_call* raw, const jobcache_bytes* jobs,
                             size_t count, int64_t* returns) {
      return guarded(raw, [&](Call& call) {
        static_cast<Store*>(store)->count_returns(call, {jobs, count}, {returns, count});
      });
    };
  }
  if constexpr (requires { &Store::feed; }) {
    table.feed = [](void* store, jobcache_call* raw, const jobcache_feed_query* query) {
      return guarded(raw, [&](Call& call) { static_cast<Store*>(store)->feed(call, *query); });
    };
  }
  if constexpr (requires { &Store::put_spare; }) {
    table.put_spare = [](void* store, jobcache_call* raw, jobcache_bytes name,
                         jobcache_bytes held) {
      return guarded(raw, [&](Call& call) {
        static_cast<Store*>(store)->put_spare(call, view(name), view(held));
      });
    };
    table.read_spares = [](void* store, jobcache_call* raw, jobcache_bytes name) {
      return guarded(
          raw, [&](Call& call) { static_cast<Store*>(store)->read_spares(call, view(name)); });
    };
  }
  if constexpr (requires { Store::kReports; }) table.reports = Store::kReports;
  if constexpr (requires { Store::kReportsLosses; }) table.reports_losses = Store::kReportsLosses;
  if constexpr (requires { &Store::schema; }) table.schema = &Store::schema;
  if constexpr (requires { Store::kGuardsKinds; }) table.guards_kinds = Store::kGuardsKinds;
  if constexpr (requires { Store::kOptions; }) table.options = Store::kOptions;
  if constexpr (requires { Store::kQueued; }) table.queued = Store::kQueued;
}

template <class Store>
jobcache_plugin table_for(const char* description) {
  jobcache_plugin table{};
  table.struct_size = sizeof table;
  table.abi_version = JOBCACHE_ABI_VERSION;
  table.description = description;
  table.open = [](jobcache_call* raw, const jobcache_settings* settings, void** store) {
    return guarded(raw, [&](Call& call) { *store = new Store(call, *settings); });
  };
  table.close = [](void* store) { delete static_cast<Store*>(store); };
  table.put = [](void* store, jobcache_call* raw, const jobcache_fact* facts, size_t count,
                 jobcache_receipt* receipts) {
    return guarded(raw, [&](Call& call) {
      static_cast<Store*>(store)->put(call, {facts, count}, {receipts, count});
    });
  };
  if constexpr (requires { &Store::read; }) fill_store_slots<Store>(table);
  fill_optional_slots<Store>(table);
  return table;
}

}  // namespace detail
}  // namespace jobcache::plugin

#define JOBCACHE_PLUGIN(Store, description)                                                       \
  extern "C" const jobcache_plugin* jobcache_plugin_entry(void) {                                 \
    static const jobcache_plugin table = jobcache::plugin::detail::table_for<Store>(description); \
    return &table;                                                                                \
  }
