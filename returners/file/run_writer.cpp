#include "run_writer.hpp"

namespace jobcache::file {
namespace {

constexpr size_t kWriteSize = 256 << 10;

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
