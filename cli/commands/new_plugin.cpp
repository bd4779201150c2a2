#include <embedded_files.hpp>
#include <filesystem>
#include <fstream>
#include <jobcache/error.hpp>

#include "base/store_url.hpp"
#include "base/text.hpp"
#include "command.hpp"

namespace jobcache::cli {
namespace {

// A file of the new project, and the one in plugins/templates that it is made from.
struct ProjectFile {
  std::string path;
  std::string from;
};

std::vector<ProjectFile> project_files(const std::string& name, const std::string& kind,
                                       const std::string& language) {
  if (kind != "sink" && kind != "store")
    throw Error(Error::kInvalid, "--kind must be sink or store");
  if (language == "python") {
    if (kind == "store") throw Error(Error::kInvalid, "a store's --language must be c or cpp");
    return {{concat("_returners/", name, ".py"), "returner.py"},
            {"test_returner.py", "returner_test.py"},
            {"README.md", "returner.md"}};
  }
  if (language != "c" && language != "cpp") {
    throw Error(Error::kInvalid, "--language must be c, cpp or python");
  }
  return {{concat(name, ".", language), concat(kind, ".", language)},
          {"CMakeLists.txt", kind + ".cmake"},
          {"README.md", kind + ".md"}};
}

std::string filled_in(const ProjectFile& file, const std::string& name,
                      const std::string& language) {
  std::string text(std::ranges::find(kEmbeddedFiles, file.from, &EmbeddedFile::name)->text);
  const std::pair<std::string_view, std::string> values[] = {
      {"@NAME@", name},
      {"@SOURCE@", concat(name, ".", language)},
      {"@LANGUAGE@", language == "c" ? "C" : "CXX"}};
  for (const auto& [mark, value] : values) {
    for (size_t at = 0; (at = text.find(mark, at)) != text.npos;)
      text.replace(at, mark.size(), value);
  }
  return text;
}

Exit new_plugin(const Setup& /*setup*/, const Request& request, Output& output) {
  const std::string name = *request.text("name");
  if (!is_plugin_name(name)) {
    throw Error(Error::kInvalid, concat(in_quotes(name), " will not do: ", kPluginNameRule));
  }
  if (const std::string served_by = plugin_name_for(name + "://"); served_by != name) {
    throw Error(Error::kInvalid,
                concat(name, ":// is the ", served_by, " plugin's; choose another name"));
  }
  const std::string language = request.text("language").value_or("c");
  const auto files = project_files(name, request.text("kind").value_or("sink"), language);
  std::error_code error;
  if (!std::filesystem::create_directory(name, error)) {
    throw Error(Error::kInvalid,
                concat("cannot create the folder ", name, ": ",
                       error ? error.message() : "it exists", "; choose another name or place"));
  }
  for (const ProjectFile& file : files) {
    const std::filesystem::path path = std::filesystem::path(name) / file.path;
    std::filesystem::create_directories(path.parent_path(), error);
    if (!(std::ofstream(path) << filled_in(file, name, language) << std::flush)) {
      throw Error(Error::kInvalid,
                  concat("cannot write ", path.string(), "; see that the disk has room"));
    }
    MapPacker row;
    row["path"].text(path.string());
    output.for_people() ? output.line(path.string()) : output.row(row.take());
  }
  if (output.for_people()) output.line(concat(name, "/README.md says how to check and use it."));
  return kFine;
}

const Registered<Command> kNewPluginCommand(
    {"new-plugin",
     "Write a plugin's project, which builds and passes its check as it stands",
     "jobcache new-plugin alert --language python\n"
     "jobcache new-plugin pager --kind sink --language c\n"
     "jobcache new-plugin mariadb --kind store --language cpp",
     {{"name", Parameter::kText, "NAME", "Of the new folder, and of the plugin's URL scheme",
       Parameter::kRequired},
      {"kind", Parameter::kText, "KIND", "sink (the default) or store"},
      {"language", Parameter::kText, "LANGUAGE", "c (the default), cpp, or for a sink python"}},
     new_plugin});

}  // namespace
}  // namespace jobcache::cli
