// The sink for @NAME@:///path/to/file. It appends a few lines for each failure: replace deliver().
#include <jobcache/files.hpp>
#include <jobcache/url.hpp>

namespace {

using namespace jobcache::plugin;

class Sink {
 public:
  static constexpr bool kQueued = true;
  static constexpr const char* kOptions = "prefix";

  Sink(Call& /*call*/, const jobcache_settings& settings)
      : path_(Url(settings.url).local_path()), prefix_(option(settings, "prefix").value_or("")) {}

  void put(Call& call, std::span<const jobcache_fact> facts,
           std::span<jobcache_receipt> /*receipts*/) {
    size_t taken = 0;
    for (const jobcache_fact& fact : facts) {
      deliver(fact);
      call.took(++taken);
    }
  }

 private:
  // `fact.payload` is the whole message, as a line of JSON.
  void deliver(const jobcache_fact& fact) const {
    const bool has_outcome = fact.kind == JOBCACHE_KIND_RETURN || fact.kind == JOBCACHE_KIND_JOB;
    if (!has_outcome || fact.columns->succeeded != 0) return;
    const std::string text = concat(prefix_, view(fact.columns->text), "\n");
    const Fd file(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
    if (file && write(file.get(), text.data(), text.size()) == std::ssize(text)) return;
    // The host offers this fact again later; Call::pause says when. REJECTED sets it aside.
    throw Failure(JOBCACHE_PLUGIN_UNAVAILABLE, system_failure("write", path_).what());
  }

  std::string path_;
  std::string prefix_;
};

}  // namespace

JOBCACHE_PLUGIN(Sink, "appends failures to a file")
