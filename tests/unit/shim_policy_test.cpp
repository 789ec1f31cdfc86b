#include <cstdint>
#include <random>

#include "catch.hpp"
#include "policy/audits.hpp"
#include "policy/budget.hpp"

using namespace stepleak::shim;

namespace {

template <typename UntracedBytes>
int count_audits(AuditSchedule& schedule, int first, int last, UntracedBytes untraced_bytes) {
    int audits = 0;
    for (int epoch = first; epoch < last; ++epoch)
        audits += schedule.end_epoch(untraced_bytes(epoch)) ? 1 : 0;
    return audits;
}

}  // namespace

TEST_CASE("A calm job is audited rarely, and never stops being audited") {
    AuditSchedule schedule;
    const auto flat = [](int) { return 1'000'000; };
    CHECK(count_audits(schedule, 0, 100'000, flat) < 400);
    CHECK(count_audits(schedule, 0, 600, flat) >= 2);
}

TEST_CASE("No noise makes audits take more than their share") {
    AuditSchedule schedule;
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat
    std::int64_t level = 0;
    const auto climbing = [&](int) { return level += static_cast<std::int64_t>(random() % 100'000); };
    CHECK(count_audits(schedule, 0, 48'000, climbing) <= 1000 + 64);
}

TEST_CASE("A late climb is audited at once, even far below the level of start-up") {
    AuditSchedule schedule;
    count_audits(schedule, 0, 5000, [](int epoch) { return epoch < 3 ? 500'000'000 : 1'000'000; });
    CHECK(count_audits(schedule, 0, 10, [](int epoch) { return 1'000'000 + epoch * 8192; }) >= 3);
}

TEST_CASE("A time budget gives its allowance and then its share") {
    TimeBudget budget(10 * millisecond, 100);
    Nanoseconds spent = 0;
    for (Nanoseconds now = second; now < 101 * second; now += millisecond) {
        if (!budget.allows(now)) continue;
        budget.spend(now, now + millisecond);
        spent += millisecond;
    }
    CHECK(spent >= 1009 * millisecond);
    CHECK(spent <= 1012 * millisecond);
}
