// Each seed is one run, the same every time. To replay one: JOBCACHE_SEED=17 simulation_test
#include <gtest/gtest.h>

#include "base/text.hpp"
#include "cluster.hpp"

namespace jobcache::simulation {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr uint64_t kSeeds = 100;
#else
constexpr uint64_t kSeeds = 1000;
#endif

bool some_seed_shows(OldFault fault, std::string_view promise) {
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    if (join(Cluster(seed, fault).run(), "\n").find(promise) != std::string::npos) return true;
  }
  return false;
}

TEST(Simulation, NoMixOfFaultsLosesAReturnOrAConflictOrTurnsAJobGreen) {
  const char* chosen = std::getenv("JOBCACHE_SEED");  // NOLINT(concurrency-mt-unsafe)
  const uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  for (uint64_t seed = first; seed < first + (chosen != nullptr ? 1 : kSeeds); ++seed) {
    EXPECT_EQ(join(Cluster(seed, OldFault::kNone).run(), "\n"), "") << "JOBCACHE_SEED=" << seed;
  }
}

TEST(Simulation, ASeedReplaysAlone) {
  // With this fault the runs name the jobs that they lose, by jids that count each microsecond.
  size_t findings = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const auto once = Cluster(seed, OldFault::kMastersAreUnknown).run();
    EXPECT_EQ(Cluster(seed, OldFault::kMastersAreUnknown).run(), once);
    findings += once.size();
  }
  EXPECT_GT(findings, 0);
}

TEST(Simulation, FindsJobsThatExpireWhileAPeerHoldsTheirPublish) {
  EXPECT_TRUE(some_seed_shows(OldFault::kMastersAreUnknown, "an acknowledged return is lost"));
}

TEST(Simulation, FindsASpoolThatOneLargeReturnBlocks) {
  EXPECT_TRUE(some_seed_shows(OldFault::kLargeFactLooksLikeOutage, "a spool never empties"));
}

TEST(Simulation, FindsAConflictThatIsLostBetweenTwoWrites) {
  EXPECT_TRUE(some_seed_shows(OldFault::kPutIgnoresGuard, "a conflict is lost"));
}

}  // namespace
}  // namespace jobcache::simulation
