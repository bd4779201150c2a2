// Finds the changes in a minion's condition while its record is edited, and has them told.
//
// A change is stored in the record together with what caused it, and handed over afterwards. So
// whatever kills or races do, only the changes of the stored record are told, and all of them.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core.hpp"
#include "fleet/condition.hpp"

namespace jobcache {

struct Occasion {
  // kHistory: an import or an upgrade, which is not told.
  enum class Kind { kAnswer, kLateAnswer, kNoAnswer, kHistory };

  Kind kind = Kind::kAnswer;
  Time time = 0;               // When the answer was received, or the silence began.
  std::string jid;             // Of that answer, or of the job that it missed; may be empty.
  std::string unheard_master;  // See Hearing.
};

struct MinionChange {
  Condition before;
  Minion after;
  Occasion occasion;
  int64_t number = 0;  // Among this minion's changes.
};

// The layer that makes messages registers one.
struct ChangeListener {
  std::function<bool(Core&)> listens;  // If not, changes are not even looked for.
  std::function<std::vector<std::string>(const MinionChange&, Time now)> describe;
  // Gets each minion's descriptions in order, and after a kill perhaps again.
  std::function<void(Core&, std::span<const std::string>)> take;
};

class ChangeWatch {
 public:
  using Fold = std::function<void(MinionRecord&)>;

  // All must outlive it. Without a listener it does nothing.
  ChangeWatch(const Core& core, const ChangeListener* listener, const std::string& name,
              MinionRecord& record);

  // Call one of these after each step of the edit. `fold` folds the run into another record.
  void look(const Occasion& occasion);
  void look_after_run(const Occasion& occasion, const Return& run, const Fold& fold);

  // Ends the edit. Returns the descriptions that the record holds.
  std::vector<std::string> finish();

 private:
  // What failed at some time, as it was told.
  struct Moment {
    Time time = 0;
    bool highstate_failed = false;
    std::map<StateId, Scope> states;

    bool fails() const { return highstate_failed || !states.empty(); }
    bool is_like(const Moment& other) const;
    MinionRecord as_record() const;
  };

  Minion minion_in(const MinionRecord& record, Time time) const;
  Moment moment_of(const MinionRecord& record, Time time) const;
  void tell(const Condition& before, Minion after, const Occasion& occasion);
  bool note_moment(Time time);
  void place_late_run(const Occasion& occasion, const Return& run, const Fold& fold);
  void thin_moments();

  const Core& core_;
  const ChangeListener* listener_;
  const std::string& name_;
  MinionRecord& record_;
  Condition condition_{Minion()};
  // These three are MinionRecord::told.
  std::vector<std::string> waiting_;
  int64_t changes_ = 0;
  std::vector<Moment> moments_;  // Oldest first. Nothing is known of the time before the first.
};

using WatchedEdit =
    std::function<void(const std::string& minion, MinionRecord&, bool is_new, ChangeWatch&)>;

// As edit_records(), and then hands over the changes that wait in these records.
bool edit_and_tell(Core& core, std::span<const std::string> minions, const WatchedEdit& edit);

bool has_waiting_changes(const MinionRecord& record);

bool has_listener(Core& core);

}  // namespace jobcache
