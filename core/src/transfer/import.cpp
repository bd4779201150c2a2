#include "transfer/import.hpp"

#include <jobcache/files.hpp>

#include "base/text.hpp"
#include "core.hpp"
#include "expiry/retention.hpp"
#include "facts/seal.hpp"
#include "fleet/follower.hpp"
#include "transfer/line_reader.hpp"
#include "transfer/sources.hpp"
#include "transfer/walk.hpp"

namespace jobcache {
namespace {

// Hours of work should outlast a store that is slow for a moment.
constexpr int kTriesForBatch = 5;

// "-" is standard input.
void import_lines(const std::string& path, Importer& importer) {
  const std::string name = path == "-" ? "standard input" : printable(path);
  const plugin::Fd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw cannot_read(name);
  LineReader reader(name, importer);
  std::string buffer(size_t{256} << 10, '\0');
  for (ssize_t size = 0; (size = read(file.get(), buffer.data(), buffer.size())) != 0;) {
    if (size < 0 && errno != EINTR) throw cannot_read(name);
    if (size > 0) reader.feed({buffer.data(), static_cast<size_t>(size)});
  }
  reader.finish();
}

void import_store(const std::string& url, Importer& importer) {
  if (url == importer.options().url) {
    throw Error(Error::kInvalid, "the source is the store itself; name the new one with --url");
  }
  LogLines damage;
  Store source(url, importer.options(), damage);
  if (!source.exists()) {
    throw Error(
        Error::kInvalid,
        concat("there is no job cache at ", source.name(), "; check the URL",
               source.plugin().name == "postgres" ? ", or for Salt's own tables add --from pgjsonb"
                                                  : ""));
  }
  const auto lost = [&](Fact& loss) { importer.add(std::move(loss)); };
  for (const Space space : kSpaces) {
    const auto unreadable = walk_facts(source, {.space = space, .lost = lost}, [&](Fact& fact) {
      if (!is_sound(fact)) return importer.skip(record_name(fact), "it is damaged");
      const auto name = [&] { return record_name(fact); };
      if (!importer.attempt(name, [&] { importer.add_stored(fact); })) importer.lose(fact);
    });
    for (const std::string& finding : unreadable) importer.skip("damage", finding);
  }
  for (const std::string& finding : distinct_messages(damage)) importer.skip("damage", finding);
}

void read_source(const ImportOrder& order, Importer& importer) {
  const std::string& source = order.source;
  if (order.salt_tables) return import_salt_tables(source, importer);
  struct stat about {};
  const bool exists = source != "-" && stat(source.c_str(), &about) == 0;
  if (!exists && source.find("://") != std::string::npos) return import_store(source, importer);
  if (exists && S_ISDIR(about.st_mode)) return import_local_cache(source, importer);
  import_lines(source, importer);
}

}  // namespace

Error cannot_read(std::string_view what) {
  const int error = errno;
  return {Error::kInvalid,
          concat("cannot read ", what, ": ", std::generic_category().message(error),
                 error == EACCES ? "; run the import as root or as the master's user" : "")};
}

ImportReport import_history(Options options, const ImportOrder& order) {
  options.spool_dir.clear();
  options.mirrors.clear();
  options.must_exist = false;
  options.log = nullptr;  // All that it would say is thrown.
  Core core(std::move(options));
  const Retention retention(core.options, core.options.keep.value_or(kDay));

  bool reached = false;
  const auto write = [&](std::span<const Fact> facts) {
    for (int tries = 1;; ++tries) {
      try {
        auto receipts = write_history(core, facts);
        reached = true;
        return receipts;
      } catch (const Error& error) {
        if (error.code() != Error::kUnavailable || !reached || tries == kTriesForBatch) throw;
        sleep(1);
      }
    }
  };

  ImportReport report;
  ImportCounts done;
  const Time now = core.now();
  const auto counted = [&](const Fact& fact) {
    if (fact.kind == Kind::kReturn) ++done.returns;
    if (fact.kind == Kind::kEvent) {
      ++done.events;
      report.overdue.events += later(fact.time, retention.shortest(Space::kEvents)) < now;
    }
    if (fact.kind == Kind::kLoad) {
      ++done.jobs;
      report.overdue.jobs += later(fact.time, retention.shortest(job_of(fact))) < now;
    }
  };
  const auto wrote = [&] {
    if (order.progress) order.progress(done);
  };

  Importer importer(core.options, write, {order.skipped, counted, wrote});
  try {
    read_source(order, importer);
    importer.flush();
  } catch (const WriteFailure& failure) {
    throw Error(failure.error.code(),
                concat(failure.error.what(),
                       reached ? ". What was imported is kept; run it again for the rest" : ""));
  }
  report.imported = importer.imported();
  report.present = importer.present();
  report.skipped = importer.skipped();
  return report;
}

}  // namespace jobcache
