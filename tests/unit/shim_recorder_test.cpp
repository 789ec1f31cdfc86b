#include <cstdint>
#include <random>
#include <vector>

#include "base/budget.hpp"
#include "catch.hpp"
#include "recorder/audits.hpp"
#include "recorder/graph_schedule.hpp"

using namespace stepleak::shim;

namespace {

template <typename UntracedBytes>
int count_audits(AuditSchedule& schedule, int first, int last, UntracedBytes untraced_bytes) {
    int audits = 0;
    for (int period = first; period < last; ++period)
        audits += schedule.end_period(untraced_bytes(period)) ? 1 : 0;
    return audits;
}

// Steps take 50 ms, and a graph a second. What grows from the start is covered after two graphs.
template <typename GrowthInStep>
std::vector<int> steps_with_graphs(int steps, GrowthInStep growth_in_step, GrowthLimits limits = {}) {
    GraphSchedule schedule(limits);
    std::vector<int> taken;
    Growth growth;
    Nanoseconds now = second;
    for (int step = 1; step <= steps; ++step) {
        const Growth more = growth_in_step(step);
        growth.fresh += more.fresh;
        (taken.size() < 2 ? growth.fresh : growth.covered) += more.covered;
        now += 50 * millisecond;
        if (!schedule.is_due_after_period(growth, true, false, now)) continue;
        schedule.note_graph(now, now + second);
        now += second;
        growth = {};
        taken.push_back(step);
    }
    return taken;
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
    count_audits(schedule, 0, 5000, [](int period) { return period < 3 ? 500'000'000 : 1'000'000; });
    CHECK(count_audits(schedule, 0, 10, [](int period) { return 1'000'000 + period * 8192; }) >= 3);
}

TEST_CASE("A steady leak gets two graphs, and more only at 1/500 of the job's time") {
    const auto taken = steps_with_graphs(40'000, [](int) { return Growth{0, 40'000}; });
    REQUIRE(taken.size() == 3);
    CHECK(taken[1] == 18);
    CHECK(taken[2] > 19'900);
}

TEST_CASE("One jump beside a steady leak gets no graph") {
    CHECK(steps_with_graphs(600, [](int step) { return Growth{step == 230 ? 150'000 : 0, 40'000}; }).size() ==
          2);
}

TEST_CASE("A small leak beside or after large growth gets a later graph") {
    CHECK(steps_with_graphs(300, [](int step) { return Growth{step > 50 ? 5000 : 0, 400'000}; }).size() == 3);
    CHECK(steps_with_graphs(300, [](int step) { return Growth{0, step < 100 ? 400'000 : 5000}; }).size() ==
          3);
}

TEST_CASE("A tight limit gets a small leak its graphs, within the same budget") {
    const auto small = [](int) { return Growth{0, 300}; };
    CHECK(steps_with_graphs(300, small).empty());
    CHECK(steps_with_graphs(300, small, {.per_step = 100}) == std::vector{12, 18});

    // Each graph takes a second, and the job 5,000 seconds.
    const auto ever_new_sites = [](int) { return Growth{300, 0}; };
    CHECK(steps_with_graphs(100'000, ever_new_sites, {.per_step = 0}).size() <= 5000 / 100 + 8);
}

TEST_CASE("Growing gaps give every early chance and one in sixteen of the late ones") {
    GrowingGaps gaps;
    const auto due_among = [&gaps](int chances) {
        int due = 0;
        while (chances-- > 0) due += gaps.is_due() ? 1 : 0;
        return due;
    };
    CHECK(due_among(80) == 80);
    due_among(1000);
    CHECK(due_among(1600) == 100);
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
