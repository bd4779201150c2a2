#include "run_writer.hpp"

namespace jobcache::file {
namespace {

constexpr size_t kWriteSize = 256 << 10;
// A suspended draft ends in the offset of its state, and the state's checksum.
constexpr size_t kTrailerSize = 2 * sizeof(uint64_t);

}  // namespace

RunWriter::RunWriter(RunName name, uint64_t filtered_keys, const File* file)
    : name_(name), file_(file), levels_(1), filter_(filter::size_for(filtered_keys), '\0') {}

void RunWriter::add(std::string_view key, const Entry& entry) {
  if (levels_.front().full()) close_block(0);
  levels_.front().add(key, entry);
  if (section_of(key) >= kStartSections) return;
  const uint64_t hash = checksum(key);
  filter::add(&filter_[filter::line_of(hash, filter_.size())], hash);
  RunFooter::KeyRange& range = footer_.ranges[section_of(key)];
  if (range.first.empty()) range.first = key;
  range.last = key;
  ++footer_.filtered_keys;
}

std::string RunWriter::finish(Garbage garbage) {
  for (size_t level = 0; level + 1 < levels_.size(); ++level) close_block(level);
  footer_.root = write_page(levels_.back().bytes());
  footer_.height = levels_.size();
  footer_.filter_offset = flushed_ + pending_.size();
  footer_.filter_size = filter_.size();
  for (size_t offset = 0; offset < filter_.size(); offset += filter::kPageSize) {
    write_page(std::string_view(filter_).substr(offset, filter::kPageSize));
  }
  footer_.garbage = std::move(garbage);
  const Entry footer = write_page(footer_.encode());
  put_fixed(pending_, static_cast<uint32_t>(footer.extent));
  flush();
  return std::move(pending_);
}

void RunWriter::suspend(std::string_view next_key) {
  flush();
  footer_.height = levels_.size();
  footer_.filter_size = filter_.size();
  put_text(pending_, next_key);
  put_text(pending_, footer_.encode());
  for (const BlockWriter& level : levels_) put_text(pending_, level.bytes());
  put_text(pending_, filter_);
  const uint64_t sum = page_sum(pending_, name_, flushed_);
  put_fixed(pending_, flushed_);
  put_fixed(pending_, sum);
  flush();
}

std::string RunWriter::resume() {
  std::string next_key;
  const uint64_t size = file_->size();
  char trailer[kTrailerSize] = {};
  if (size > kTrailerSize) file_->read(size - kTrailerSize, trailer, kTrailerSize);
  const auto offset = load_fixed<uint64_t>(trailer);
  if (offset < size && size - offset > kTrailerSize) {
    std::string state(size - offset - kTrailerSize, '\0');
    file_->read(offset, state.data(), state.size());
    if (page_sum(state, name_, offset) == load_fixed<uint64_t>(trailer + sizeof offset) &&
        restore(state, next_key)) {
      flushed_ = offset;
    }
  }
  if (size > 0) file_->truncate(flushed_);
  return next_key;
}

// Changes nothing unless all of `state` is sound.
bool RunWriter::restore(std::string_view state, std::string& next_key) {
  Decoder in(state);
  const std::string_view key = in.text();
  RunFooter footer;
  if (!footer.parse(in.text())) return false;
  std::deque<BlockWriter> levels(footer.height);
  Block block;
  for (BlockWriter& level : levels) {
    if (!block.parse(in.text())) return false;
    for (ptrdiff_t i = 0; i < block.size(); ++i) level.add(block.key(i), block.entry(i));
  }
  const std::string_view filter = in.text();
  if (!in.ok() || filter.size() != footer.filter_size) return false;
  next_key = key;
  footer_ = std::move(footer);
  levels_ = std::move(levels);
  filter_ = filter;
  return true;
}

void RunWriter::close_block(size_t level) {
  if (level + 1 == levels_.size()) levels_.emplace_back();
  if (levels_[level + 1].full()) close_block(level + 1);
  BlockWriter& block = levels_[level];
  levels_[level + 1].add(block.last_key(), write_page(block.bytes()));
  block.clear();
}

Entry RunWriter::write_page(std::string_view page) {
  if (pending_.size() >= kWriteSize) flush();
  const uint64_t offset = flushed_ + pending_.size();
  pending_ += page;
  put_fixed(pending_, page_sum(page, name_, offset));
  return {offset, page.size()};
}

void RunWriter::flush() {
  if (file_ == nullptr) return;
  file_->write(flushed_, pending_);
  flushed_ += pending_.size();
  pending_.clear();
}

}  // namespace jobcache::file
