#include "config/salt_yaml.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <jobcache/error.hpp>
#include <map>
#include <set>
#include <sstream>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"

namespace jobcache::cli {
namespace {

// Aliases of aliases can make a short text enormous or very deep.
constexpr size_t kMaxAliasedBytes = 64 << 20;
constexpr size_t kMaxDepth = 100;

constexpr std::string_view kStandardTag = "tag:yaml.org,2002:";

[[noreturn]] void refuse(const YAML::Mark& mark, const std::string& problem) {
  throw Error(Error::kInvalid, concat("line ", mark.line + 1, ": ", problem));
}

class Reader : public YAML::EventHandler {
 public:
  std::string document = Packer().nil().take();

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true))
      refuse(mark, "a second document begins; Salt takes only one");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({Packer().nil().take(), mark}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse(mark, "an alias stands inside its own anchor");
    aliased_bytes_ += found->second.size();
    if (aliased_bytes_ > kMaxAliasedBytes) refuse(mark, "aliases expand to too much");
    Value::checked(found->second, concat("line ", mark.line + 1, ": an alias"), kMaxDepth);
    add({found->second, mark}, YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const bool plain = tag == "?";
    if (!plain && tag != "!" && !tag.starts_with(kStandardTag)) {
      refuse(mark, "a value that starts with ! needs quotes");
    }
    const bool typed = plain || tag.ends_with(":int") || tag.ends_with(":float") ||
                       tag.ends_with(":bool") || tag.ends_with(":null");
    add({typed ? plain_scalar(text) : Packer().text(text).take(), mark, plain && text == "<<"},
        anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    begin(mark, anchor);
  }

  void OnSequenceEnd() override {
    Packer array;
    array.array(open_.back().nodes.size());
    for (const Node& node : open_.back().nodes) array.raw(node.bytes);
    end(array.take());
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    begin(mark, anchor);
  }

  void OnMapEnd() override {
    const std::vector<Node>& nodes = open_.back().nodes;
    std::set<std::string_view> keys;
    MapPacker map;
    for (size_t i = 0; i + 1 < nodes.size(); i += 2) {
      if (nodes[i].merges) continue;
      const Value key = Value::trusted(nodes[i].bytes);
      if (!keys.insert(key.bytes()).second) {
        refuse(nodes[i].mark, concat("the key ", in_quotes(text_or_json(key)),
                                     " is there twice, which Salt refuses"));
      }
      map.keyed(key).raw(nodes[i + 1].bytes);
    }
    for (size_t i = 0; i + 1 < nodes.size(); i += 2) {
      if (!nodes[i].merges) continue;
      const auto merge = [&](Value source) {
        if (!source.is(Value::Type::kMap))
          refuse(nodes[i].mark, "<< takes a map or a list of maps");
        for (const auto& [key, value] : source.entries()) {
          if (keys.insert(key.bytes()).second) map.keyed(key).value(value);
        }
      };
      const Value sources = Value::trusted(nodes[i + 1].bytes);
      if (!sources.is(Value::Type::kArray)) merge(sources);
      for (const Value source : sources.items()) merge(source);
    }
    end(map.take());
  }

 private:
  struct Node {
    std::string bytes;
    YAML::Mark mark;
    bool merges = false;  // The key "<<".
  };
  struct Collection {
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::vector<Node> nodes;  // Of a map, keys and values in turn.
  };

  void begin(const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() >= kMaxDepth) refuse(mark, "nested too deeply");
    open_.push_back({mark, anchor, {}});
  }

  void end(std::string bytes) {
    const Collection ended = std::move(open_.back());
    open_.pop_back();
    add({std::move(bytes), ended.mark}, ended.anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node.bytes;
    if (open_.empty()) {
      document = std::move(node.bytes);
    } else {
      open_.back().nodes.push_back(std::move(node));
    }
  }

  bool started_ = false;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, std::string> anchors_;
  size_t aliased_bytes_ = 0;
};

// Makes yaml-cpp see two things as Salt does. A lone CR ends a line, and so a comment. A quote that
// is never closed is an error, which yaml-cpp notices only if the last line is not empty.
std::string for_yaml_cpp(std::string text) {
  if (text.find('\0') != std::string::npos) return text;  // UTF-16.
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] != '\n') text[at] = '\n';
  }
  if (text.ends_with('\n')) text += '#';
  return text;
}

// The causes that cannot be seen in an editor, on the line of an error or just before it.
std::string_view unseen_cause(std::string_view text, int line) {
  const std::vector<std::string_view> lines = split(text, '\n');
  for (int at = std::max(line - 1, 0); at <= line && at < std::ssize(lines); ++at) {
    const std::string_view indent = lines[at].substr(0, lines[at].find_first_not_of(" \t"));
    if (indent.find('\t') != std::string_view::npos) return "; indent with spaces, not tabs";
    if (lines[at].find("\u00a0") != std::string_view::npos) {
      return "; replace the no-break space (U+00A0) with a plain one";
    }
  }
  return "; this is not valid YAML";
}

}  // namespace

std::string from_salt_yaml(const std::string& text) {
  const std::string lines = for_yaml_cpp(text);
  std::istringstream stream(lines);
  Reader reader;
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(reader)) {
    }
  } catch (const YAML::Exception& error) {
    refuse(error.mark, concat(printable(error.msg), unseen_cause(lines, error.mark.line)));
  }
  return std::move(reader.document);
}

}  // namespace jobcache::cli
