// Bytes on their way to a file or a socket, without a copy of large values.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace jobcache {

class Spliced {
 public:
  // For appending bytes that are copied.
  std::string& text() { return text_; }

  // Appends bytes that outlive this object, and all that it is appended to.
  void refer_to(std::string_view bytes) {
    if (bytes.size() < kLarge) {
      text_ += bytes;
    } else {
      large_.emplace_back(text_.size(), bytes);
      large_size_ += bytes.size();
    }
  }

  void append(const Spliced& other) {
    for (const auto& [offset, bytes] : other.large_)
      large_.emplace_back(text_.size() + offset, bytes);
    text_ += other.text_;
    large_size_ += other.large_size_;
  }

  size_t size() const { return text_.size() + large_size_; }

  // In order; none is empty.
  std::vector<std::string_view> parts() const {
    std::vector<std::string_view> all;
    const std::string_view text = text_;
    size_t taken = 0;
    for (const auto& [offset, bytes] : large_) {
      if (offset > taken) all.push_back(text.substr(taken, offset - taken));
      all.push_back(bytes);
      taken = offset;
    }
    if (taken < text.size()) all.push_back(text.substr(taken));
    return all;
  }

 private:
  static constexpr size_t kLarge = 64 << 10;

  std::string text_;
  std::vector<std::pair<size_t, std::string_view>> large_;  // With where in `text_` each belongs.
  size_t large_size_ = 0;
};

}  // namespace jobcache
