#include "run.hpp"

namespace jobcache::file {
namespace {

constexpr size_t kSumSize = sizeof(uint64_t);
constexpr uint64_t kMaxHeight = 64;

}  // namespace

std::string RunFooter::encode() const {
  std::string out;
  put_numbers(out, root.at, root.extent, height, filter_offset, filter_size, filtered_keys);
  for (const KeyRange& range : ranges) {
    put_text(out, range.first);
    put_text(out, range.last);
  }
  put_text(out, encode_garbage(garbage));
  return out;
}

bool RunFooter::parse(std::string_view bytes) {
  Decoder in(bytes);
  for (uint64_t* number :
       {&root.at, &root.extent, &height, &filter_offset, &filter_size, &filtered_keys}) {
    *number = in.number();
  }
  for (KeyRange& range : ranges) range = {std::string(in.text()), std::string(in.text())};
  add_garbage(garbage, in.text());
  return in.ok() && height > 0 && height < kMaxHeight && filter_size > 0 &&
         filter_size % filter::kLineSize == 0;
}

void RunCursor::seek(std::string_view key) {
  const Block* leaf = path_.empty() ? nullptr : path_.back().block.get();
  if (leaf == nullptr || leaf->size() == 0 || key < leaf->key(0) ||
      key > leaf->key(leaf->size() - 1)) {
    path_.resize(run_.footer().height);
    Entry pointer = run_.footer().root;
    for (Level& level : path_) {
      level.block = run_.block(pointer);
      if (&level == &path_.back()) break;
      // An inner block holds each child's last key.
      level.index = std::min(level.block->lower_bound(key), level.block->size() - 1);
      pointer = level.block->entry(level.index);
    }
  }
  path_.back().index = path_.back().block->lower_bound(key);
  settle();
}

void RunCursor::step(Direction direction) {
  size_t depth = path_.size();
  while (depth > 0 && !path_[depth - 1].has(path_[depth - 1].index + direction)) --depth;
  if (depth == 0) {
    path_.back().index = direction == kForward ? path_.back().block->size() : -1;
  } else {
    path_[depth - 1].index += direction;
    for (; depth < path_.size(); ++depth) {
      const Level& parent = path_[depth - 1];
      Level& level = path_[depth];
      level.block = run_.block(parent.block->entry(parent.index));
      level.index = direction == kForward ? 0 : level.block->size() - 1;
    }
  }
  settle();
}

void RunCursor::settle() {
  const Level& leaf = path_.back();
  if (leaf.has(leaf.index)) {
    rest_on(leaf.block->key(leaf.index), leaf.block->entry(leaf.index));
    const auto [from, to] = run_.name();
    if (entry().at < from || entry().at >= to || entry().extent > to || !Keys::is_whole(key())) {
      run_.damaged();
    }
  } else {
    rest_on({}, {});
  }
}

Run::Run(RunName name, File file) : name_(name), file_(std::move(file)), size_(file_->size()) {
  read_footer();
}

Run::Run(RunName name, std::string bytes)
    : name_(name), bytes_(std::move(bytes)), size_(bytes_.size()) {
  read_footer();
}

void Run::read_footer() {
  const uint64_t end = size_ - sizeof(uint32_t);
  const auto size = load_fixed<uint32_t>(read(end, sizeof(uint32_t)).data());
  if (!footer_.parse(page(end - kSumSize - size, size)) || footer_.filter_size > size_) damaged();
  filter_pages_.resize((footer_.filter_size + filter::kPageSize - 1) / filter::kPageSize);
}

void Run::save(const Directory& directory) {
  directory.create(name_.draft()).write(0, bytes_);
  directory.publish(name_);
  file_ = directory.open(name_.text(), O_RDONLY);
  std::string().swap(bytes_);
}

bool Run::may_hold(std::string_view key, uint64_t hash) {
  // Jids grow, so this settles most questions without reading anything.
  const RunFooter::KeyRange& range = footer_.ranges[section_of(key)];
  if (key < range.first || key > range.last) return false;
  const uint64_t line = filter::line_of(hash, footer_.filter_size);
  std::string& lines = filter_pages_[line / filter::kPageSize];
  if (lines.empty()) lines = filter_page(line / filter::kPageSize);
  return filter::may_hold(&lines[line % filter::kPageSize], hash);
}

std::shared_ptr<const Block> Run::block(const Entry& pointer) {
  auto cached = std::ranges::find(blocks_, pointer.at, &CachedBlock::offset);
  if (cached == blocks_.end()) {
    cached = std::ranges::min_element(blocks_, {}, &CachedBlock::last_use);
    cached->offset = UINT64_MAX;
    // Its memory is used again, unless a cursor still rests on it.
    if (cached->block.use_count() != 1) cached->block = std::make_shared<Block>();
    if (!cached->block->parse(page(pointer.at, pointer.extent))) damaged();
    if (cached->block->size() == 0 && footer_.height > 1) damaged();
    cached->offset = pointer.at;
  }
  cached->last_use = ++uses_;
  return cached->block;
}

void Run::verify() {
  RunCursor all(*this);
  for (all.seek({}); all.valid();) all.step(Cursor::kForward);
  for (size_t number = 0; number < filter_pages_.size(); ++number) filter_page(number);
}

std::string Run::read(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > size_ - offset) damaged();
  if (!file_) return bytes_.substr(offset, size);
  std::string bytes(size, '\0');
  if (file_->read(offset, bytes.data(), size) != size) damaged();
  return bytes;
}

std::string Run::page(uint64_t offset, uint64_t size) const {
  if (size > size_) damaged();
  std::string bytes = read(offset, size + kSumSize);
  const auto sum = load_fixed<uint64_t>(&bytes[size]);
  bytes.resize(size);
  if (sum != page_sum(bytes, name_, offset)) damaged();
  return bytes;
}

std::string Run::filter_page(uint64_t number) const {
  return page(footer_.filter_offset + number * (filter::kPageSize + kSumSize),
              std::min(filter::kPageSize, footer_.filter_size - number * filter::kPageSize));
}

void Run::damaged() const { throw DamagedRun(name_, file_ ? file_->path() : name_.text()); }

}  // namespace jobcache::file
