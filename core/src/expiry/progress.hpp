// Salt restarts the process that runs upkeep every hour. So each part of upkeep writes how far it
// has come into this master's note, as a flat array of values, and reads it back in the same order.
#pragma once

#include <optional>
#include <string>

#include "base/items.hpp"
#include "base/packer.hpp"
#include "facts/fact.hpp"

namespace jobcache {

class ProgressWriter {
 public:
  template <class... Each>
  void operator()(const Each&... each) {
    (add(each), ...);
  }
  std::string take() { return Packer().array(size_).raw(values_.bytes()).take(); }

 private:
  Packer& next() {
    ++size_;
    return values_;
  }
  void add(int64_t number) { next().integer(number); }
  void add(const std::string& text) { next().text(text); }
  void add(const Position& position) { (*this)(position.started, position.job); }
  void add(const std::optional<Position>& position) {
    (*this)(position.has_value(), position.value_or(Position{}));
  }

  Packer values_;
  size_t size_ = 0;
};

// Past the end it reads zeros and empty texts.
class ProgressReader : public Items {
 public:
  using Items::Items;

  template <class... Each>
  void operator()(Each&... each) {
    (read(each), ...);
  }

 private:
  void read(int64_t& number) { number = next().integer_or(0); }
  void read(bool& flag) { flag = next().integer_or(0) != 0; }
  void read(std::string& text) { text = next().text(); }
  void read(Position& position) { (*this)(position.started, position.job); }
  void read(std::optional<Position>& position) {
    bool present = false;
    (*this)(present, position.emplace());
    if (!present) position.reset();
  }
};

}  // namespace jobcache
