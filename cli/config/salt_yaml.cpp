// On libyaml, the parser that Salt itself uses, so that both take and refuse the same files.
#include "config/salt_yaml.hpp"

#include <yaml.h>

#include <algorithm>
#include <jobcache/error.hpp>
#include <map>
#include <set>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"

namespace jobcache::cli {
namespace {

// Aliases of aliases can make a short text enormous or very deep.
constexpr size_t kMaxAliasedBytes = 64 << 20;
constexpr int kMaxDepth = 100;

[[noreturn]] void refuse(size_t line, const std::string& problem) {
  throw Error(Error::kInvalid, concat("line ", line + 1, ": ", problem));
}

std::string yaml_text(const yaml_char_t* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

// The causes that cannot be seen in an editor, on the line of an error or just before it.
std::string_view unseen_cause(std::string_view text, int line) {
  const std::vector<std::string_view> lines = split(text, '\n');
  for (int at = std::max(line - 1, 0); at <= line && at < std::ssize(lines); ++at) {
    const std::string_view indent = lines[at].substr(0, lines[at].find_first_not_of(" \t"));
    if (indent.find('\t') != std::string_view::npos) return "; indent with spaces, not tabs";
    if (lines[at].starts_with("```")) return "; remove the ``` lines that came with the example";
    if (lines[at].find("\u00a0") != std::string_view::npos) {
      return "; replace the no-break space (U+00A0) with a plain one";
    }
  }
  return "; this is not valid YAML";
}

class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text.data()),
                                 text.size());
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  std::string document() {
    next();
    if (next() == YAML_STREAM_END_EVENT) return Packer().nil().take();
    next();
    std::string bytes = node(0);
    next();
    if (next() != YAML_STREAM_END_EVENT)
      refuse(line(), "a second document begins; Salt takes only one");
    return bytes;
  }

 private:
  size_t line() const { return event_.start_mark.line; }

  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    const size_t at = parser_.error == YAML_READER_ERROR
                          ? std::ranges::count(text_.substr(0, parser_.problem_offset), '\n')
                          : parser_.problem_mark.line;
    refuse(at, concat(parser_.problem != nullptr ? parser_.problem : "out of memory",
                      unseen_cause(text_, static_cast<int>(at))));
  }

  // The one that the present event starts.
  std::string node(int depth) {
    if (depth >= kMaxDepth) refuse(line(), "nested too deeply");
    if (event_.type == YAML_ALIAS_EVENT) return alias(yaml_text(event_.data.alias.anchor));
    // The events of scalars, lists and maps all start with these two.
    const std::string anchor = yaml_text(event_.data.scalar.anchor);
    const std::string tag = yaml_text(event_.data.scalar.tag);
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,2002:"))
      refuse(line(), "a value that starts with ! needs quotes");
    if (!anchor.empty() && !anchors_.emplace(anchor, "").second)
      refuse(line(),
             concat("the anchor ", in_quotes(anchor), " is there twice, which Salt refuses"));
    std::string bytes = event_.type == YAML_SCALAR_EVENT          ? scalar(tag)
                        : event_.type == YAML_MAPPING_START_EVENT ? map(depth)
                                                                  : list(depth);
    if (!anchor.empty()) anchors_[anchor] = bytes;
    return bytes;
  }

  std::string alias(const std::string& anchor) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      refuse(line(), "a value that starts with * needs quotes, or an anchor of that name");
    if (found->second.empty()) refuse(line(), "an alias stands inside its own anchor");
    aliased_bytes_ += found->second.size();
    if (aliased_bytes_ > kMaxAliasedBytes) refuse(line(), "aliases expand to too much");
    Value::checked(found->second, concat("line ", line() + 1, ": an alias"), kMaxDepth);
    return found->second;
  }

  std::string scalar(const std::string& tag) const {
    const auto& given = event_.data.scalar;
    const std::string text(reinterpret_cast<const char*>(given.value), given.length);
    const bool typed = given.plain_implicit != 0 || tag.ends_with(":int") ||
                       tag.ends_with(":float") || tag.ends_with(":bool") || tag.ends_with(":null");
    return typed ? plain_scalar(text) : Packer().text(text).take();
  }

  std::string list(int depth) {
    std::string items;
    size_t count = 0;
    for (; next() != YAML_SEQUENCE_END_EVENT; ++count) items += node(depth + 1);
    return Packer().array(count).raw(items).take();
  }

  std::string map(int depth) {
    std::set<std::string> keys;
    std::vector<std::pair<size_t, std::string>> merges;  // What each "<<" names, with its line.
    MapPacker map;
    while (next() != YAML_MAPPING_END_EVENT) {
      const size_t at = line();
      const bool plain = event_.type == YAML_SCALAR_EVENT && event_.data.scalar.plain_implicit != 0;
      const std::string bytes = node(depth + 1);
      const Value key = Value::trusted(bytes);
      if (key.is(Value::Type::kMap) || key.is(Value::Type::kArray))
        refuse(at, "a key is a map or a list, which Salt refuses; is a {{ template }} left in it?");
      next();
      if (plain && key.text() == "<<") {
        merges.emplace_back(at, node(depth + 1));
      } else if (keys.insert(bytes).second) {
        map.keyed(key).raw(node(depth + 1));
      } else {
        refuse(at, concat("the key ", in_quotes(text_or_json(key)),
                          " is there twice, which Salt refuses"));
      }
    }
    for (const auto& merged : merges) {
      const auto merge = [&](Value source) {
        if (!source.is(Value::Type::kMap)) refuse(merged.first, "<< takes a map or a list of maps");
        for (const auto& [key, value] : source.entries()) {
          if (keys.emplace(key.bytes()).second) map.keyed(key).value(value);
        }
      };
      const Value sources = Value::trusted(merged.second);
      if (!sources.is(Value::Type::kArray)) merge(sources);
      for (const Value source : sources.items()) merge(source);
    }
    return map.take();
  }

  std::string_view text_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, std::string> anchors_;  // Empty while it is being read.
  size_t aliased_bytes_ = 0;
};

}  // namespace

std::string from_salt_yaml(const std::string& text) {
  const std::vector<std::string_view> lines = split(text, '\n');
  if (const auto wrong = std::ranges::find_if_not(lines, is_utf8); wrong != lines.end()) {
    refuse(wrong - lines.begin(),
           "this is not UTF-8, so Salt cannot read it; save the file as UTF-8");
  }
  return Reader(text).document();
}

}  // namespace jobcache::cli
