// A store on a full disk, among several users, and in a newer format.
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <csignal>
#include <jobcache/fleet.hpp>
#include <jobcache/upkeep.hpp>

#include "base/packer.hpp"
#include "embedded.hpp"

namespace jobcache::conformance {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kOwner = 65534;

void expect_refusal(const std::optional<Error>& error, std::string_view words) {
  const std::string came = error ? error->what() : "success";
  expect(error && error->code() == Error::kFailed && came.find(words) != std::string::npos,
         "a call", concat("a failure that says '", words, "'"), came);
}

class Disk : public Embedded {
 protected:
  // Runs in a child. The disk fills at some point of these writes, and has room after make_room().
  void fill_then_recover(const std::function<void()>& make_room) const {
    Cache cache(options());
    cache.save_load("job", a_load("job"), Lines{"web1"});
    Lines stored;
    const auto save_next = [&] {
      const std::string minion = numbered("web", std::ssize(stored));
      cache.save_return(a_return("job", minion));
      stored.push_back(minion);
    };
    std::optional<Error> error;
    while (!error && stored.size() < 10'000) error = error_of(save_next);
    expect_refusal(error, "the disk is full");
    expect(!stored.empty(), "the returns stored before the disk was full", "some", "none");
    for (int more = 0; more < 3; ++more) {
      if (const auto again = error_of(save_next)) expect_refusal(again, "the disk is full");
    }

    expect_returns(cache, "job", stored);
    cache = Cache(options());
    expect_returns(cache, "job", stored);
    expect_bytes("the load", a_load("job"), cache.load("job").value().payload);

    make_room();
    for (int more = 0; more < 20; ++more) save_next();
    Cache cold(options());
    expect_returns(cold, "job", stored);
    expect_in_order("what verifying finds", {}, findings());
  }

  // Runs `work` in a child, with the scratch folder on a filesystem that only this child sees.
  void on_filesystem(const char* size, const std::function<void()>& work) const {
    Child child([&]() -> std::string {
      if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, "") != 0 ||
          mount("tmpfs", scratch_.path().c_str(), "tmpfs", 0, size) != 0) {
        return "mounting is not allowed here";
      }
      work();
      return "";
    });
    if (const std::string obstacle = child.wait(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  }

  // Another program takes all the room that is left.
  void take_all_room() const {
    const plugin::Fd file(
        open((scratch_.path() + "/ballast").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600));
    const std::string block(4096, 'b');
    while (write(file.get(), block.data(), block.size()) > 0) continue;
  }

  // In a child, which ends as Salt's processes do: without closing the store.
  void as_user(uid_t user, Time now, const std::function<void(Cache&)>& work) const {
    std::optional<Cache> cache;
    Child([&] {
      cache.emplace(options(now));  // First: the owner may not see the build folder.
      expect(setgroups(0, nullptr) == 0 && setgid(user) == 0 && setuid(user) == 0,
             "changing the user", "success", "failure");
      umask(0);
      work(*cache);
      return std::string();
    }).wait();
  }

  void expect_private_to_owner() const {
    for (const auto& entry : fs::recursive_directory_iterator(scratch_.path())) {
      struct stat about {};
      ASSERT_EQ(lstat(entry.path().c_str(), &about), 0);
      EXPECT_EQ(about.st_uid, kOwner) << entry.path();
      EXPECT_EQ(about.st_mode & 077, 0U) << entry.path();
    }
  }

  // Each turn comes hours after the last, reads its job, expires it and writes the next.
  void take_turns(const std::vector<uid_t>& users) const {
    ASSERT_EQ(chown(scratch_.path().c_str(), kOwner, kOwner), 0);
    const Lines minions = numbered_names("web", 40);
    for (int turn = 0; turn < std::ssize(users); ++turn) {
      as_user(users[turn], kNoon + turn * (3 * kHour), [&](Cache& cache) {
        if (turn > 0) expect_returns(cache, concat("job", turn - 1), minions);
        expect_number("jobs expired", turn > 0, expire(cache, {.keep = kHour}).jobs);
        const std::string jid = concat("job", turn);
        for (const std::string& minion : minions) cache.save_return(a_return(jid, minion));
      });
      expect_private_to_owner();
      Subject(options()).store().examine(JOBCACHE_EXAMINE_REPAIR);
      expect_private_to_owner();
    }
  }
};

// A limit on the size of files needs no privilege, and cuts a write short as a full disk does.
TEST_P(Disk, RunningOutOfRoomIsAClearErrorAndHarmsNothingStored) {
  for (const rlim_t room : {150'000, 163'841, 200'003, 262'144}) {
    fs::remove_all(scratch_.folder());
    Child([&] {
      signal(SIGXFSZ, SIG_IGN);
      rlimit before{};
      getrlimit(RLIMIT_FSIZE, &before);
      const rlimit small{room, before.rlim_max};
      setrlimit(RLIMIT_FSIZE, &small);
      fill_then_recover([&] { setrlimit(RLIMIT_FSIZE, &before); });
      return std::string();
    }).wait();
  }
}

TEST_P(Disk, AFullFilesystemIsAClearErrorAndHarmsNothingStored) {
  for (const char* size : {"size=256k", "size=300k", "size=700k"}) {
    on_filesystem(size, [&] {
      fill_then_recover(
          [&] { mount("tmpfs", scratch_.path().c_str(), "tmpfs", MS_REMOUNT, "size=20m"); });
    });
  }
}

TEST_P(Disk, ExpiryMakesRoomOnAFilesystemThatTheStoreHasFilled) {
  on_filesystem("size=24m", [&] {
    const std::string value = Packer().binary(noise(1, 50'000)).take();
    int written = 0;
    const auto fill = [&](Time now) {
      Cache cache(options(now));
      const auto save = [&] {
        cache.save_return(a_return(concat(written / 10), concat(written), value));
      };
      std::optional<Error> error;
      while (!(error = error_of(save))) ++written;
      expect_refusal(error, "the disk is full");
    };
    fill(kNoon);
    const int fitted = written;
    Cache later(options(kNoon + kDay));
    expect_number("jobs expired", (fitted + 9) / 10, expire(later, {.keep = kHour}).jobs);
    fill(kNoon + kDay);
    expect(written - fitted > fitted / 2, "the returns that fit again", concat("about ", fitted),
           concat(written - fitted));
  });
}

TEST_P(Disk, ExpiryWorksAfterARestartOnADiskThatAnotherProgramKeepsFull) {
  for (const bool index_lost : {false, true}) {
    on_filesystem("size=12m", [&] {
      const std::string value = Packer().binary(noise(1, 50'000)).take();
      {
        Cache cache(options());
        for (int job = 0; job < 60; ++job) cache.save_return(a_return(concat(job), "web1", value));
        cache.save_return(a_return("last", "web1", Packer().binary(noise(2, 400'000)).take()));
      }
      if (index_lost) fs::remove(scratch_.folder() + "/jobs.db-shm");
      take_all_room();
      expect_refusal(
          error_of([&] { Cache(options()).save_return(a_return("more", "web1", value)); }),
          "the disk is full");
      take_all_room();
      Cache later(options(kNoon + kDay));
      expect_number("jobs expired", 61, expire(later, {.keep = kHour}).jobs);
      expect_number("minions remembered", 1, std::ssize(fleet_view(later)->minions));
      for (int job = 0; job < 20; ++job) later.save_return(a_return(concat(job), "web1", value));
      expect_in_order("what verifying finds", {}, findings());
    });
  }
}

TEST_P(Disk, ExpiryMakesRoomBehindALargeReturnThatIsKept) {
  on_filesystem("size=44m", [&] {
    const std::string value = Packer().binary(noise(1, 6'000'000)).take();
    Cache later(options(kNoon + kDay));
    later.save_return(a_return("kept", "web1", value));
    int fitted = 0;
    Cache cache(options());
    while (!error_of([&] { cache.save_return(a_return(concat(fitted), "web1", value)); })) ++fitted;
    take_all_room();
    expect_number("jobs expired", fitted, expire(later, {.keep = kHour}).jobs);
    for (int job = 0; job < 2; ++job) later.save_return(a_return(concat(job), "web1", value));
    later.returns("kept", {}, [&](Return& kept) {
      expect_bytes("the kept return", a_return("kept", "web1", value), kept.payload);
    });
    expect_in_order("what verifying finds", {}, findings());
  });
}

TEST_P(Disk, RootAndTheOwnerMayTakeTurnsOnAStoreThatRootCreates) {
  if (geteuid() != 0) GTEST_SKIP() << "this needs root";
  take_turns({0, kOwner, 0, kOwner});
}

TEST_P(Disk, RootAndTheOwnerMayTakeTurnsOnAStoreThatTheOwnerCreates) {
  if (geteuid() != 0) GTEST_SKIP() << "this needs root";
  take_turns({kOwner, 0, 0, kOwner});
}

TEST_P(Disk, ReadingNeedsNoWriteAccessAndWritingSaysWhatItLacks) {
  if (geteuid() != 0) GTEST_SKIP() << "this needs root";
  take_turns({kOwner});
  for (const auto& entry : fs::recursive_directory_iterator(scratch_.path())) {
    fs::permissions(entry.path(), fs::perms::owner_write, fs::perm_options::remove);
  }
  const Files before = files();
  as_user(kOwner, kNoon, [&](Cache& cache) {
    expect_returns(cache, "job0", numbered_names("web", 40));
    expect_refusal(error_of([&] { cache.save_return(a_return("job0", "late")); }),
                   "Permission denied");
  });
  EXPECT_TRUE(files() == before);
}

TEST_P(Disk, AReadOnlyCacheCreatesAndChangesNothing) {
  // Its writer leaves without closing, so SQLite's log is left for somebody to move.
  Child([&] {
    (new Cache(options()))->save_return(a_return("job", "web1"));
    return std::string();
  }).wait();
  Options reading = options();
  reading.read_only = true;
  for (const bool with_log : {true, false}) {
    if (!with_log) {
      Cache(options()).load("job");
      for (const char* name : {"-wal", "-shm", "-lock"})
        fs::remove(scratch_.folder() + "/jobs.db" + name);
    }
    const Files before = files();
    {
      Cache cache(reading);
      expect_returns(cache, "job", {"web1"});
      Subject subject(reading);
      EXPECT_EQ(subject.store().examine(JOBCACHE_EXAMINE_VERIFY), Lines{});
      EXPECT_EQ(error_of([&] { subject.erase("job"); }).value().code(), Error::kInvalid);
    }
    EXPECT_TRUE(files() == before);
  }
}

TEST_P(Disk, ANewerFormatIsRefusedAndLeftAsItIs) {
  Cache(options()).save_return(a_return("job", "web1"));
  const Files sound = files();
  const int64_t format = Subject(options()).store().describe().format;
  Files newer = sound;
  if (is_sqlite()) {
    constexpr size_t kUserVersionLastByte = 63;
    ++newer.at(scratch_.folder() + "/jobs.db")[kUserVersionLastByte];
  } else {
    auto marker = newer.extract(concat(scratch_.folder(), "/format-", format));
    ASSERT_TRUE(marker);
    newer[concat(scratch_.folder(), "/format-", format + 1)] = marker.mapped();
  }
  restore(newer);
  {
    Cache cache(options(kNoon + kDay));
    for (const auto& call : std::vector<std::function<void()>>{
             [&] { cache.load("job"); },
             [&] { cache.new_jid(); },
             [&] { cache.save_return(a_return("job", "web2")); },
             [&] { expire(cache, {.keep = kHour}); },
             [&] { Subject(options()).store().examine(JOBCACHE_EXAMINE_REPAIR); },
         }) {
      expect_refusal(error_of(call), concat("has format ", format + 1));
      expect_refusal(error_of(call), "upgrade jobcache");
    }
  }
  EXPECT_TRUE(files() == newer);
}

JOBCACHE_ON_EMBEDDED_BACKENDS(Disk);

}  // namespace
}  // namespace jobcache::conformance
