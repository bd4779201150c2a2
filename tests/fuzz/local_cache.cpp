// Any bytes as the folder of one job of local_cache. The first byte chooses the options; then
// follow files, each "<path>\n<a byte for its time><contents>", with "\n--\n" between them.

#include <map>

#include "importing.hpp"
#include "transfer/local_job.hpp"

namespace jobcache {
namespace {

class FolderInMemory : public JobFolder {
 public:
  explicit FolderInMemory(std::string_view input) {
    constexpr std::string_view kBetween = "\n--\n";
    while (!input.empty()) {
      const std::string_view file = input.substr(0, input.find(kBetween));
      input.remove_prefix(std::min(file.size() + kBetween.size(), input.size()));
      const size_t end = file.find('\n');
      if (end == std::string_view::npos || end + 1 == file.size()) continue;
      const auto days = static_cast<uint8_t>(file[end + 1]);
      files_[std::string(file.substr(0, end))] = {std::string(file.substr(end + 2)),
                                                  days * days * kDay / 2};
    }
  }

  std::string name() const override { return "job"; }

  std::vector<Entry> list(const std::string& path) const override {
    const std::string prefix = path.empty() ? "" : path + "/";
    std::vector<Entry> entries;
    for (const auto& file : files_) {
      if (!file.first.starts_with(prefix)) continue;
      const size_t slash = file.first.find('/', prefix.size());
      const std::string name = file.first.substr(0, slash).substr(prefix.size());
      if (name.empty() || (!entries.empty() && entries.back().name == name)) continue;
      entries.push_back({name, slash != std::string::npos});
    }
    return entries;
  }

  std::optional<File> read(const std::string& path) const override {
    const auto found = files_.find(path);
    if (found == files_.end()) return std::nullopt;
    if (found->second.bytes == "!") throw Error(Error::kInvalid, "it cannot be read");
    return found->second;
  }

 private:
  std::map<std::string, File> files_;
};

}  // namespace
}  // namespace jobcache

void fuzz_local_cache(std::string_view input) {
  using namespace jobcache;
  if (input.empty()) return;
  const FolderInMemory folder(input.substr(1));
  const auto facts = imported_facts(fuzz_options((input[0] & 1) != 0),
                                    [&](Importer& into) { import_local_job(folder, into); });
  for (const Fact& fact : facts) require_storable(fact);
}
