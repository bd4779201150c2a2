// The one place where bytes from outside are parsed as msgpack.
#include <jobcache/error.hpp>
#include <msgpack/null_visitor.hpp>
#include <msgpack/unpack.hpp>

#include "base/text.hpp"
#include "base/value.hpp"

namespace jobcache {
namespace {

// Builds nothing, so a header that promises billions of elements costs no memory.
struct DepthLimit : msgpack::null_visitor {
  int64_t room = 0;
  const char* fault = nullptr;

  bool start_array(uint32_t /*size*/) { return --room >= 0; }
  bool start_map(uint32_t /*size*/) { return --room >= 0; }
  bool end_array() { return ++room != 0; }
  bool end_map() { return ++room != 0; }
  void parse_error(size_t /*parsed*/, size_t /*at*/) {
    fault = "holds a byte that starts no value";
  }
  void insufficient_bytes(size_t /*parsed*/, size_t /*at*/) { fault = "is cut short"; }
};

}  // namespace

Value Value::checked(std::string_view bytes, std::string_view what, int64_t max_depth) {
  DepthLimit watch;
  watch.room = max_depth;
  size_t offset = 0;
  bool parsed = false;
  try {
    parsed = !bytes.empty() && msgpack::parse(bytes.data(), bytes.size(), offset, watch);
  } catch (const msgpack::size_overflow&) {
    watch.fault = "declares an impossible size";
  }
  if (parsed && offset == bytes.size()) return Value(bytes);
  if (watch.room < 0) {
    throw Error(Error::kInvalid, concat(what, " is nested deeper than ", max_depth,
                                        " levels; flatten it or raise jobcache.max_depth"));
  }
  const char* fault = parsed ? "goes on after its value" : watch.fault;
  throw Error(Error::kInvalid,
              concat(what, " is not valid msgpack: it ", fault ? fault : "is empty", " (at byte ",
                     offset, " of ", bytes.size(), ")"));
}

}  // namespace jobcache
