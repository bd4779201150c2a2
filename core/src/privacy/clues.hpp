// Finds the few places in a message where there may be a secret, at several bytes a cycle. Whatever
// has no clue in it is neither decoded nor matched against a pattern. So every built-in pattern and
// every name of a secret must contain one of the words in clues.cpp.
#pragma once

#include <cstddef>
#include <string_view>

namespace jobcache {

enum class Clue {
  kName,        // "password", "token"
  kPrivateKey,  // "PRIVATE KEY"
  kUrl,         // "://user:"
  kCommand,     // "mysql", which takes a password as -pWORD
  kField,       // A key that the walk must see, such as "arg"
};

struct FoundClue {
  size_t at;  // The size of the bytes, if there is none.
  Clue clue;
};

// The first at or after `from`. The bytes may be text or msgpack.
FoundClue find_clue(std::string_view bytes, size_t from);

}  // namespace jobcache
