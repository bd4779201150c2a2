#include "tail.hpp"

#include "run_writer.hpp"

namespace jobcache::file {
namespace {

bool has_history(const Record& fact) {
  return fact.space == JOBCACHE_SPACE_JOBS &&
         (fact.kind == JOBCACHE_KIND_ROSTER || fact.kind == JOBCACHE_KIND_RETURN);
}

}  // namespace

class Tail::SectionCursor final : public Cursor {
 public:
  explicit SectionCursor(const std::vector<const Item*>& items) : items_(items) {}

  void seek(std::string_view key) override {
    go_to(std::ranges::lower_bound(items_, key, {}, &Item::key) - items_.begin());
  }
  void step(Direction direction) override { go_to(index_ + direction); }

 private:
  void go_to(ptrdiff_t index) {
    index_ = index;
    if (index >= 0 && index < std::ssize(items_)) {
      rest_on(items_[index]->key, items_[index]->entry);
    } else {
      rest_on({}, {});
    }
  }

  const std::vector<const Item*>& items_;
  ptrdiff_t index_ = 0;
};

void Tail::add(const Record& record, uint64_t size, Position segment) {
  if (job_ == nullptr || section_of(job_->key) != kJobSections + record.space ||
      job_->entry.time != record.started || Keys::job_in_start(start_->key) != record.job) {
    start_ = &item(keys_.start(record.space, record.started, record.job));
    job_ = &item(keys_.job(record.space, record.job));
  }
  const bool lives = record.type != Record::kErasure;
  job_->entry = {to_, lives ? record.born : 0, record.started};
  start_->entry = {to_, lives ? 1U : 0U};
  if (record.type == Record::kFact) {
    item(keys_.fact(record.space, record.job, record.kind, record.key)).entry = {to_, size,
                                                                                 record.time};
    last_time_ = record.time;
    if (has_history(record)) append(keys_.history(record, to_), 0).entry = {to_, size};
  } else {
    // It only speaks of earlier records, and those are deleted before it is.
    garbage_[segment] += size;
  }
  add_garbage(garbage_, record.frees);
  ++records_;
  to_ += size;
}

void Tail::skip(uint64_t size, Position segment) {
  garbage_[segment] += size;
  to_ += size;
}

void Tail::add_gap(uint64_t size, int64_t time) { item(keys_.gap()).entry = {to_, size, time}; }

const Entry* Tail::find(std::string_view key, uint64_t hash) const {
  const Item* item = slots_[slot_of(key, hash)];
  return item != nullptr ? &item->entry : nullptr;
}

std::unique_ptr<Cursor> Tail::cursor(uint8_t section) {
  return std::make_unique<SectionCursor>(sorted(section));
}

std::shared_ptr<Run> Tail::to_run() {
  size_t filtered_keys = 0;
  for (uint8_t space = 0; space < kSpaces; ++space) {
    filtered_keys += sections_[kJobSections + space].items.size();
  }
  const RunName name{from_, to_};
  RunWriter writer(name, filtered_keys);
  for (uint8_t section = 0; section < kSections; ++section) {
    for (const Item* item : sorted(section)) writer.add(item->key, item->entry);
  }
  return std::make_shared<Run>(name, writer.finish(garbage_));
}

Tail::Item& Tail::item(std::string_view key) {
  if (slots_used_ * 2 >= slots_.size()) {
    for (Item* old : std::exchange(slots_, std::vector<Item*>(slots_.size() * 8))) {
      if (old != nullptr) slots_[slot_of(old->key, old->hash)] = old;
    }
  }
  const uint64_t hash = checksum(key);
  Item*& slot = slots_[slot_of(key, hash)];
  if (slot == nullptr) {
    slot = &append(key, hash);
    ++slots_used_;
  }
  return *slot;
}

Tail::Item& Tail::append(std::string_view key, uint64_t hash) {
  void* room = arena_.allocate(sizeof(Item) + key.size(), alignof(Item));
  char* copy = static_cast<char*>(room) + sizeof(Item);
  key.copy(copy, key.size());
  Item* added = new (room) Item{{copy, key.size()}, hash};
  sections_[section_of(key)].items.push_back(added);
  return *added;
}

size_t Tail::slot_of(std::string_view key, uint64_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t slot = hash & mask;; slot = (slot + 1) & mask) {
    const Item* item = slots_[slot];
    if (item == nullptr || (item->hash == hash && item->key == key)) return slot;
  }
}

const std::vector<const Tail::Item*>& Tail::sorted(uint8_t number) {
  Section& section = sections_[number];
  const auto fresh = section.items.begin() + static_cast<ptrdiff_t>(section.sorted);
  const auto by_key = [](const Item* left, const Item* right) { return left->key < right->key; };
  std::stable_sort(fresh, section.items.end(), by_key);
  std::inplace_merge(section.items.begin(), fresh, section.items.end(), by_key);
  section.sorted = section.items.size();
  return section.items;
}

}  // namespace jobcache::file
