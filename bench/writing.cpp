#include "bench/writing.hpp"

#include <jobcache/cache.hpp>

#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::bench {
namespace {

class CacheTarget final : public Target {
 public:
  // Only a write opens a store for writing.
  explicit CacheTarget(const Options& options) : cache_(options), clock_(options.clock) {
    cache_.new_jid();
  }

  void save(std::span<const Delivery> returns) override {
    payloads_.clear();
    for (const Delivery& each : returns) payloads_.push_back(each.payload);
    cache_.save_returns(payloads_);
  }

  std::string new_jid() override { return cache_.new_jid(); }

  void publish(std::string_view jid, std::string_view load,
               const std::vector<std::string>& minions) override {
    cache_.save_load(jid, load, minions);
  }

  Time now() const override { return clock_ ? clock_() : system_time(); }

 private:
  Cache cache_;
  std::function<Time()> clock_;
  std::vector<std::string_view> payloads_;
};

class Writer {
 public:
  Writer(const Plan& plan, const Settings& settings, int64_t number, Worker& worker, Target& target)
      : plan_(plan),
        settings_(settings),
        number_(number),
        lane_(plan.lane(number)),
        worker_(worker),
        target_(target) {}

  void run() {
    const int64_t end = settings_.returns ? plan_.share(number_, *settings_.returns) : INT64_MAX;
    for (bool more = true; more && lane_.acknowledged < end;) {
      batch_.resize(std::min(settings_.batch, end - lane_.acknowledged));
      opening_ = 0;
      prepare_batch();
      const Nanoseconds began = steady_nanoseconds();
      worker_.persist([this] { target_.save(batch_); });
      const Nanoseconds now = steady_nanoseconds();
      lane_.acknowledged += std::ssize(batch_);
      lane_.writing_since = target_.now();
      worker_.record(std::ssize(batch_), opening_ + now - began);
      more = worker_.goes_on(now);
    }
  }

 private:
  void prepare_batch() {
    int64_t next = lane_.acknowledged;
    for (Delivery& delivery : batch_) {
      const Step step = plan_.step(number_, next++);
      if (step.opens) open(step);
      if (step.job != job_) jid_ = plan_.jid(job_ = step.job);
      delivery.jid = jid_;
      delivery.minion = plan_.fleet().minions()[step.minion];
      plan_.fleet().make_return(step.kind, jid_, step.minion, delivery.payload);
    }
  }

  void open(const Step& step) {
    const Nanoseconds began = steady_nanoseconds();
    job_ = step.job;
    jid_ = plan_.fans_out() ? plan_.jid(job_) : draw_jid();
    if (step.kind != JobKind::kScheduled) {
      worker_.persist(
          [&] { target_.publish(jid_, Fleet::load(step.kind, jid_), plan_.targets(step.kind)); });
    }
    opening_ += steady_nanoseconds() - began;
    if (!plan_.fans_out()) plan_.note_jid(job_, jid_);
  }

  // Jobs that come in batches, as from a spool or an import, bring their jids with them.
  std::string draw_jid() {
    std::string jid;
    if (settings_.batch == 1) worker_.persist([&] { jid = target_.new_jid(); });
    if (!jid.empty()) return jid;
    last_turn_ = std::max(target_.now() / plan_.writers(), last_turn_ + 1);
    return jid_of(last_turn_ * plan_.writers() + number_);
  }

  const Plan& plan_;
  const Settings& settings_;
  const int64_t number_;
  Lane& lane_;
  Worker& worker_;
  Target& target_;

  std::vector<Delivery> batch_;
  Nanoseconds opening_ = 0;  // What it took to begin this batch's jobs.
  int64_t job_ = -1;
  std::string jid_;
  int64_t last_turn_ = 0;
};

}  // namespace

Time Target::now() const { return system_time(); }

std::unique_ptr<Target> cache_target(const Options& options) {
  return std::make_unique<CacheTarget>(options);
}

std::vector<WorkerPool::Task> writer_tasks(const Plan& plan, const Settings& settings,
                                           const TargetMaker& make_target) {
  std::vector<WorkerPool::Task> tasks;
  for (int64_t number = 0; number < plan.writers(); ++number) {
    tasks.push_back({concat("writer-", number), [&, number, make_target](Worker& worker) {
                       std::unique_ptr<Target> target;
                       worker.persist([&] { target = make_target(); });
                       worker.start();
                       Writer(plan, settings, number, worker, *target).run();
                     }});
  }
  return tasks;
}

void run_timed(WorkerPool& pool, Workload workload, const Settings& settings) {
  const std::string label = concat(name_of(workload), ", ms");
  pool.run([&] {
    const Duration passed = std::min(pool.elapsed(), settings.duration);
    settings.progress(label, passed / kMillisecond, settings.duration / kMillisecond);
  });
}

Result write(const Plan& plan, const Settings& settings, const TargetMaker& make_target) {
  WorkerPool pool(writer_tasks(plan, settings, make_target), settings.duration);
  run_timed(pool, plan.workload(), settings);
  return pool.result("write", 0, plan.writers());
}

}  // namespace jobcache::bench
