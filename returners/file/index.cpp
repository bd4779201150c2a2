#include "index.hpp"

#include <bit>

namespace jobcache::file {

void Merged::seek(std::string_view key) {
  queue_.clear();
  for (Cursor* layer : layers_) {
    layer->seek(key);
    if (direction_ == Cursor::kBackward) layer->step(direction_);
    enqueue(layer);
  }
}

void Merged::next() {
  Cursor* layer = queue_.back();
  queue_.pop_back();
  layer->step(direction_);
  enqueue(layer);
}

// A sorted list serves better than a heap here, as the layer that was nearest mostly stays so.
void Merged::enqueue(Cursor* layer) {
  for (auto place = queue_.end(); layer->valid();) {
    const int order =
        place == queue_.begin() ? -direction_ : layer->key().compare(place[-1]->key());
    if (order == 0) {
      if (layer->entry().at > place[-1]->entry().at) std::swap(layer, place[-1]);
      layer->step(direction_);
    } else if ((order < 0) == (direction_ == Cursor::kForward)) {
      queue_.insert(place, layer);
      return;
    }
    --place;
  }
}

void Index::reset(Position floor) {
  floor_ = floor;
  runs_.clear();
  tail_ = std::make_unique<Tail>(floor);
}

void Index::extend(std::shared_ptr<Run> run) {
  freeze_tail();
  tail_ = std::make_unique<Tail>(run->name().to);
  runs_.push_back(std::move(run));
}

void Index::freeze_tail() {
  if (tail_->to() == tail_->from()) return;
  runs_.push_back(tail_->to_run());
  tail_ = std::make_unique<Tail>(tail_->to());
}

Garbage Index::garbage() const {
  Garbage total = tail_->garbage();
  for (const auto& run : runs_) {
    for (const auto& [segment, bytes] : run->footer().garbage) total[segment] += bytes;
  }
  total.erase(total.begin(), total.lower_bound(floor_));
  return total;
}

std::optional<Entry> Index::find(std::string_view key, Position since) {
  since = std::max(since, floor_);
  const uint64_t hash = checksum(key);
  const Entry* found = tail_->find(key, hash);
  for (auto run = runs_.rbegin(); found == nullptr && run != runs_.rend(); ++run) {
    if ((*run)->name().to <= since) break;
    if (!(*run)->may_hold(key, hash)) continue;
    Cursor& cursor = (*run)->cursor();
    cursor.seek(key);
    if (cursor.key() == key) found = &cursor.entry();
  }
  if (found == nullptr || found->at < since) return std::nullopt;
  return *found;
}

std::optional<Entry> Index::job_entry(uint8_t space, std::string_view name) {
  return find(keys_.job(space, name), 0);
}

std::optional<Job> Index::job(uint8_t space, std::string_view name) {
  const std::optional<Entry> entry = job_entry(space, name);
  if (!entry || entry->extent == 0) return std::nullopt;
  return Job{space, name, entry->extent, entry->time, entry->at};
}

std::optional<Entry> Index::fact(const Job& job, uint8_t kind, std::string_view key) {
  return find(keys_.fact(job.space, job.name, kind, key), job.born);
}

void Index::facts(const Job& job, uint32_t kinds, std::vector<std::pair<uint8_t, Entry>>& found) {
  const std::string_view prefix = job_keys_.job(job.space, job.name);
  const uint64_t hash = checksum(prefix);
  Merged& merged = job_layers_;
  merged.clear();
  if (job.latest >= tail_->from()) merged.add(tail_->cursor(section_of(prefix)));
  for (const auto& run : runs_) {
    if (run->name().to > job.born && run->name().from <= job.latest &&
        run->may_hold(prefix, hash)) {
      merged.add(run->cursor());
    }
  }
  const Position since = std::max(job.born, floor_);
  while (kinds != 0) {
    auto kind = static_cast<uint8_t>(std::countr_zero(kinds));
    merged.seek(keys_.fact(job.space, job.name, kind, {}));
    for (;; merged.next()) {
      if (!merged.within(prefix)) return;
      kind = static_cast<uint8_t>(merged.key()[prefix.size()]);
      if (!plugin::has_kind(kinds, kind)) break;
      if (merged.entry().at >= since) found.emplace_back(kind, merged.entry());
    }
    kinds = kind < 32 ? kinds >> kind << kind : 0;
  }
}

std::optional<Job> Index::holder(const Record& record, Position at) {
  if (record.type != Record::kFact) return std::nullopt;
  const std::optional<Job> owner = job(record.space, record.job);
  if (!owner || at < owner->born) return std::nullopt;
  const std::optional<Entry> entry = fact(*owner, record.kind, record.key);
  return entry && entry->at == at ? owner : std::nullopt;
}

Merged Index::entries(uint8_t section, Cursor::Direction direction) {
  Merged merged(direction);
  merged.add(tail_->cursor(section));
  for (const auto& run : runs_) merged.add(std::make_unique<RunCursor>(*run));
  return merged;
}

}  // namespace jobcache::file
