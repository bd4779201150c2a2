#include "transfer/local_job.hpp"

#include <algorithm>
#include <set>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache {
namespace {

constexpr char kNotSalts[] = "local_cache writes nothing of that name there";

class LocalJob {
 public:
  LocalJob(const JobFolder& folder, Importer& importer) : folder_(folder), importer_(importer) {}

  void import() {
    std::vector<JobFolder::Entry> entries;
    if (!attempt({}, [&] { entries = folder_.list({}); }) || entries.empty()) return;
    read_load();
    if (!attempt({}, [&] { find_jid(); })) return;
    read_end_time();

    import_load();
    for (const auto& [name, is_folder] : entries) {
      attempt(name, [&, &path = name, minion = is_folder] {
        minion ? import_return(path) : import_other(path);
      });
    }
    if (!any_taken_) return importer_.skip(path_of({}), "it holds no load and no return");
    if (end_) importer_.add(end_time_fact(jid_, end_text_, stamp_at(end_modified_)));
  }

 private:
  using File = JobFolder::File;

  std::string path_of(std::string_view path) const {
    return printable(path.empty() ? folder_.name() : concat(folder_.name(), "/", path));
  }

  template <class Step>
  bool attempt(std::string_view path, const Step& step) {
    return importer_.attempt([&] { return path_of(path); }, step);
  }

  Value parsed(const File& file) const {
    if (file.bytes.empty()) throw Error(Error::kInvalid, "the file is empty");
    return Value::checked(file.bytes, "the file", importer_.options().limits.depth);
  }

  std::vector<std::string> minions_in(const File& file) const {
    const Value list = parsed(file);
    if (!list.is(Value::Type::kArray)) throw Error(Error::kInvalid, "it is no list of minions");
    std::vector<std::string> minions = list.texts();
    for (const std::string& id : minions) check_id(id, "minion id", importer_.options().limits);
    return minions;
  }

  static std::string without_newline(std::string text) {
    text.erase(text.find_last_not_of("\r\n") + 1);
    return text;
  }

  void read_load() {
    attempt(".load.p", [&] {
      load_file_ = folder_.read(".load.p");
      if (!load_file_) return;
      const Value load = parsed(*load_file_);
      if (load.size() == 0 || !load.is(Value::Type::kMap)) {
        throw Error(Error::kInvalid, "it holds no load");
      }
      load_ = load;
      first_modified_ = load_file_->modified;
    });
    for (const auto& [key, value] : load_.entries()) {
      if (key.text() == "fun" || key.text() == "user") shared_.emplace_back(key.text(), value);
    }
    if (const Value arguments = load_["arg"] ? load_["arg"] : load_["fun_args"]) {
      shared_.emplace_back("fun_args", arguments);
    }
    if (load_["return"]) load_is_return_of_ = load_["id"].text();
  }

  // The folder's name is a hash of the jid, and so of no use. The load comes first: a jid file that
  // was cut short would not show it.
  void find_jid() {
    jid_ = text_or_json(load_["jid"]);
    if (jid_.empty() || jid_ == "req") {
      const auto file = folder_.read("jid");
      jid_ = file ? without_newline(file->bytes) : "";
      if (file && !first_modified_) first_modified_ = file->modified;
    }
    if (jid_.empty())
      throw Error(Error::kInvalid, "neither .load.p nor a file 'jid' names its job");
    check_id(jid_, "jid", importer_.options().limits);
    start_ = time_of_jid(jid_);
  }

  void read_end_time() {
    attempt("endtime", [&] {
      const auto file = folder_.read("endtime");
      if (!file) return;
      end_text_ = without_newline(file->bytes);
      end_modified_ = file->modified;
      // Salt writes an empty one for a jid that is no time.
      if (!end_text_.empty()) end_ = -end_time_fact(jid_, end_text_, {}).rank;
    });
  }

  // A file's time says when the master received it, unless the folder was copied without its times.
  // The end time and the jid show when that is so.
  Stamp stamp_at(Time time) const {
    if (end_) {
      time = std::min(time, *end_);
    } else if (start_ && first_modified_.value_or(time) - *start_ > kDay) {
      time = *start_;
    }
    // A jid that lies far ahead was chosen by a caller, and says nothing.
    if (start_ && (*start_ <= importer_.now() || *start_ - time < kDay)) {
      time = std::max(time, *start_);
    }
    return {time, {}};
  }

  void import_load() {
    std::optional<std::vector<std::string>> minions;
    std::optional<Stamp> listed;
    attempt(".minions.p", [&] {
      const auto file = folder_.read(".minions.p");
      if (!file) return;
      minions = minions_in(*file);
      listed = stamp_at(file->modified);
    });
    has_load_ = load_ && attempt(".load.p", [&] {
                  importer_.add_load(jid_, load_.bytes(), minions, stamp_at(load_file_->modified));
                });
    if (!has_load_ && listed) importer_.add_roster(jid_, {.minions = *minions}, *listed);
    any_taken_ = has_load_ || (minions && !minions->empty());
  }

  void import_other(const std::string& name) {
    if (name == "jid" || name == "endtime" || name == ".load.p" || name == ".minions.p") return;
    constexpr std::string_view kListPrefix = ".minions.";
    constexpr std::string_view kListSuffix = ".p";
    const bool is_list = name.starts_with(kListPrefix) && name.ends_with(kListSuffix);
    if (!is_list && name != "nocache") throw Error(Error::kInvalid, kNotSalts);
    const auto file = folder_.read(name);
    if (!file) return;
    if (!is_list) return importer_.add(nocache_fact(jid_, stamp_at(file->modified)));
    const std::string syndic =
        name.substr(kListPrefix.size(), name.size() - kListPrefix.size() - kListSuffix.size());
    importer_.add_roster(jid_, {.minions = minions_in(*file), .syndic = syndic},
                         stamp_at(file->modified));
    any_taken_ = true;
  }

  void import_return(const std::string& minion) {
    bool has_return = false;
    std::optional<File> out_file;
    Value out;
    for (const JobFolder::Entry& entry : folder_.list(minion)) {
      const std::string path = concat(minion, "/", entry.name);
      if (entry.name == "return.p") {
        has_return = true;
      } else if (entry.name == "out.p") {
        attempt(path, [&] {
          if ((out_file = folder_.read(path))) out = parsed(*out_file);
        });
      } else {
        importer_.skip(path_of(path), kNotSalts);
      }
    }
    if (!has_return) throw Error(Error::kInvalid, "it holds no return.p");
    const std::string path = minion + "/return.p";
    attempt(path, [&] {
      const auto file = folder_.read(path);
      if (!file) return;
      importer_.add_return(whole_return(minion, parsed(*file), out), stamp_at(file->modified),
                           !has_load_);
      any_taken_ = true;
    });
  }

  // return.p holds only the result; the load tells the rest of what the minion sent.
  std::string whole_return(const std::string& minion, Value kept, Value out) const {
    MapPacker whole;
    std::set<std::string_view> taken{"id", "jid"};
    const auto add = [&](std::string_view key, Value value) {
      if (value && taken.insert(key).second) whole[key].value(value);
    };
    whole["id"].text(minion);
    whole["jid"].text(jid_);
    for (const auto& [key, value] : shared_) add(key, value);
    add("out", out);
    if (kept["return"]) {
      for (const auto& [key, value] : kept.entries()) {
        key.is_text() ? add(key.text(), value) : void(whole.keyed(key).value(value));
      }
    } else {
      add("return", kept);  // Older releases kept the bare value.
    }
    if (minion == load_is_return_of_) {
      taken.insert({"retcode", "success", "out", "Minions"});
      for (const auto& [key, value] : load_.entries()) {
        if (key.is_text()) add(key.text(), value);
      }
    }
    return whole.take();
  }

  const JobFolder& folder_;
  Importer& importer_;
  std::optional<File> load_file_;
  Value load_;
  std::vector<std::pair<std::string_view, Value>> shared_;  // What each return takes from the load.
  std::string_view load_is_return_of_;
  std::string jid_;
  std::optional<Time> start_;
  std::optional<Time> first_modified_;
  std::optional<Time> end_;
  std::string end_text_;
  Time end_modified_ = 0;
  bool has_load_ = false;
  bool any_taken_ = false;
};

}  // namespace

void import_local_job(const JobFolder& folder, Importer& importer) {
  LocalJob(folder, importer).import();
}

}  // namespace jobcache
