// Each spare is a file of its own, and so shares no block with the log.
#include <filesystem>

#include "store.hpp"

namespace jobcache::file {
namespace {

constexpr std::string_view kSpareSuffix = ".spare";

}  // namespace

// In place: the host checks what it reads, and writes a torn spare again.
void Store::put_spare(Call& call, std::string_view name, std::string_view bytes) {
  ledger_.attempt(call, [&] {
    ledger_.refresh(call);
    const Directory& directory = ledger_.directory();
    if (bytes.empty()) return directory.remove(concat(name, kSpareSuffix));
    const File file = directory.create(concat(name, kSpareSuffix));
    file.write(0, bytes);
    if (!ledger_.power_safe()) return;
    file.sync();
    directory.sync();
  });
}

void Store::read_spares(Call& call, std::string_view name) {
  ledger_.attempt(call, [&] { ledger_.refresh(call); });
  const Directory& directory = ledger_.directory();
  if (name.empty()) {
    for (const auto& entry : std::filesystem::directory_iterator(directory.folder().path())) {
      if (entry.path().extension() == kSpareSuffix) call.spare(entry.path().stem().native());
    }
    return;
  }
  try {
    const File file = directory.open(concat(name, kSpareSuffix), O_RDONLY);
    std::string bytes(file.size(), '\0');
    bytes.resize(file.read(0, bytes.data(), bytes.size()));
    call.spare(name, bytes);
  } catch (const Vanished&) {  // NOLINT(bugprone-empty-catch): there is none.
  }
}

}  // namespace jobcache::file
