#include "repair/quarantine.hpp"

#include <algorithm>
#include <climits>

#include "base/text.hpp"
#include "base/units.hpp"
#include "bases/coded_store.hpp"
#include "facts/seal.hpp"
#include "repair/local_files.hpp"
#include "transfer/line_format.hpp"
#include "transfer/walk.hpp"

namespace jobcache {
namespace {

// Beside the store; for a server, beside the spool; without one, in the current folder.
std::string quarantine_folder(const Options& options) {
  if (const auto path = local_path_of(options.url)) return parent_of(*path);
  if (!options.spool_dir.empty()) return parent_of(options.spool_dir);
  char here[PATH_MAX] = {};
  if (getcwd(here, sizeof here) == nullptr) throw plugin::system_failure("find", "this folder");
  return here;
}

}  // namespace

Quarantine::Quarantine(Store& store, const Options& options) : store_(store), options_(options) {
  try {
    const plugin::Folder folder(quarantine_folder(options), options.group, true);
    const std::string name = concat("jobcache-damaged-", jid_of(system_time()), ".jsonl");
    path_ = folder.path_of(name);
    file_ = folder.open(name, O_WRONLY | O_CREAT | O_EXCL);
    fsync(folder.fd());
  } catch (const plugin::Failure& failure) {
    throw Error(Error::kFailed, concat("damaged records cannot be set aside: ", failure.what()));
  }
}

void Quarantine::save(std::span<const Fact> facts) {
  const auto failure = [&] {
    return Error(Error::kFailed, plugin::system_failure("write", path_).what());
  };
  const auto is_kept = [&](const Fact& fact) {
    return is_sound(fact) && (fact.kind == Kind::kLoss || is_worth_moving(fact, facts));
  };
  JobPart part{0, std::ranges::count_if(facts, is_kept)};
  for (const Fact& fact : facts) {
    const bool kept = is_kept(fact);
    if (!kept && is_sound(fact)) continue;
    part.number += kept;
    const std::string line = (kept ? export_line(fact, part) : raw_line(fact, "damaged")) + "\n";
    for (std::string_view rest = line; !rest.empty();) {
      const ssize_t size = write(file_.get(), rest.data(), rest.size());
      if (size < 0 && errno != EINTR) throw failure();
      rest.remove_prefix(std::max<ssize_t>(size, 0));
    }
  }
  if (fsync(file_.get()) != 0) throw failure();
}

void Quarantine::rewrite(Space space, const std::string& job, std::vector<std::string>& repairs) {
  CodedStore coded(store_);
  std::vector<Fact> facts = coded.read({space, {&job, 1}, kAllKinds, kAllKinds});
  if (facts.empty()) return;
  std::sort(facts.begin(), facts.end(), by_identity);
  save(facts);

  // A job that is still being written is left for another time.
  Erasure erasure{space, job, std::ranges::max(facts, {}, &Fact::time).time};
  if (store_.read({space, {&job, 1}}).size() != facts.size()) return;
  try {
    store_.erase({&erasure, 1});
    if (!erasure.erased) return;
    Importer writer(options_, [&](std::span<const Fact> batch) { return coded.put(batch); }, {});
    for (Fact& fact : facts) {
      if (is_tally(fact)) continue;
      if (is_sound(fact)) {
        writer.add(std::move(fact));
      } else {
        repairs.push_back(concat("moved ", record_name(fact), ", which is damaged, to ", path_));
      }
    }
    writer.flush();
  } catch (const WriteFailure& failure) {
    throw cut_short(failure.error);
  } catch (const Error& error) {
    throw cut_short(error);
  }
}

Error Quarantine::cut_short(const Error& cause) const {
  return {cause.code(), concat(cause.what(), ". The repair was cut short; to complete it, run ",
                               "`jobcache import ", path_, "`")};
}

}  // namespace jobcache
