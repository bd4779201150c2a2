#include "log.hpp"

namespace jobcache::file {
namespace {

constexpr uint64_t kAllotmentStep = 32 << 10;

}  // namespace

void Log::adopt(std::vector<SegmentName> names) {
  sealed_.clear();
  names_ = std::move(names);
  largest_sealed_ = 0;
  for (size_t i = 1; i < names_.size(); ++i) {
    largest_sealed_ = std::max(largest_sealed_, names_[i].base - names_[i - 1].base);
  }
  const SegmentName name = names_.back();
  if (newest_ && newest_->name == name && !read_only_) return;
  standings_ = {};
  newest_.reset();
  read_only_.reset();
  allotted_ = 0;
  name_synced_ = false;
  try {
    newest_ = {name, directory_.open(name.text(), O_RDWR)};
  } catch (const Vanished&) {
    throw;
  } catch (const Failure& refusal) {
    read_only_ = refusal;
    newest_ = {name, directory_.open(name.text(), O_RDONLY)};
  }
  newest_id_ = plugin::FileId(newest_->file.fd());
}

void Log::close() {
  sealed_.clear();
  newest_.reset();
  synced_ = 0;
}

std::vector<SegmentName>::const_iterator Log::after(Position at) const {
  return std::ranges::upper_bound(names_, at, {}, &SegmentName::base);
}

std::optional<Position> Log::next_base(Position at) const {
  const auto next = after(at);
  if (next == names_.end()) return std::nullopt;
  return next->base;
}

const Segment& Log::segment_at(Position at) {
  const SegmentName name = *std::prev(after(at));
  if (name == newest_->name) return *newest_;
  auto found = sealed_.find(name.base);
  if (found == sealed_.end()) {
    found = sealed_.emplace(name.base, Segment{name, directory_.open(name.text(), O_RDONLY)}).first;
  }
  return found->second;
}

const Standing* Log::standing(Position at, uint64_t size) {
  Standing& standing = standings_[at % standings_.size()];
  if (standing.at == at) return &standing;
  Window window(segment_at(at));
  const Frame frame = window.whole(at, size);
  if (frame.state != Frame::kSound) return nullptr;
  standing = {at, frame.record.rank, std::string(frame.record.master), frame.record.digest};
  return &standing;
}

plugin::ByteLock Log::lock(Call& call, plugin::ByteLock::Mode mode) {
  if (!newest_id_.is_at(newest_->file.path())) throw Vanished(newest_->file.path());
  if (mode == plugin::ByteLock::kExclusive && read_only_) {
    adopt(names_);  // Access may have been granted since.
    if (read_only_) throw Failure(*read_only_);
  }
  return plugin::ByteLock::take(newest_->file.fd(), 0, mode, call.timeout(), newest_->file.path());
}

bool Log::allot(Position from, Position end) {
  if (end <= allotted_) return true;
  const Position base = newest_->name.base;
  const uint64_t offset = std::max(from, allotted_) - base;
  const uint64_t size = (end - base + kAllotmentStep - 1) / kAllotmentStep * kAllotmentStep;
  // A filesystem that cannot do this is used without.
  if (fallocate(newest_->file.fd(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                static_cast<off_t>(size - offset)) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    return false;
  }
  allotted_ = base + size;
  return true;
}

void Log::truncate(Position end) {
  allotted_ = 0;
  newest_->file.truncate(end - newest_->name.base);
}

void Log::sync(Position end) {
  for (const SegmentName& name : names_) {
    if (next_base(name.base).value_or(end) > synced_) segment_at(name.base).file.sync();
  }
  directory_.sync();
  synced_ = end;
}

void Log::sync_newest() {
  newest_->file.sync();
  if (!name_synced_) directory_.sync();
  name_synced_ = true;
}

}  // namespace jobcache::file
