#include "account/out_of_memory.hpp"

#include <vector>

#include "catch.hpp"

using namespace stepleak::analyzer;

namespace {

// A full device of 1,000 units on which a usual step of 300 has just failed.
Shortage full_device() {
    Shortage shortage;
    shortage.requested = 20;
    shortage.live = 990;
    shortage.free = 10;
    shortage.total = 1000;
    shortage.this_step = shortage.usual_step = 300;
    return shortage;
}

std::int64_t gain(const std::vector<std::int64_t>& live) { return lasting_gain(live, 2); }

}  // namespace

TEST_CASE("a leak is blamed for a step that used to fit, even one that is larger than the leak") {
    Shortage shortage = full_device();
    shortage.leaked = 100;
    CHECK(assign_blame(shortage) == Blame::leak);
}

TEST_CASE("a step is blamed if it outgrew the others by more than has leaked") {
    Shortage shortage = full_device();
    shortage.leaked = 100;
    shortage.this_step = 800;
    CHECK(assign_blame(shortage) == Blame::step_size);
}

TEST_CASE("a trifling leak or gap is not blamed, though the last request would have fit in it") {
    Shortage shortage = full_device();
    shortage.leaked = shortage.fragmented = 30;
    shortage.this_step = 320;
    CHECK(assign_blame(shortage) == Blame::step_size);
}

TEST_CASE("the larger of a leak and fragmentation is blamed") {
    Shortage shortage = full_device();
    shortage.live = 600;
    shortage.fragmented = 390;
    shortage.leaked = 100;
    CHECK(assign_blame(shortage) == Blame::fragmentation);
    shortage.leaked = 400;
    CHECK(assign_blame(shortage) == Blame::leak);
}

TEST_CASE("other processes are blamed only where they took the room") {
    Shortage shortage = full_device();
    shortage.live = 400;
    shortage.other_processes = 590;
    CHECK(assign_blame(shortage) == Blame::other_processes);
    shortage.free = 100;  // A cap refused it.
    CHECK(assign_blame(shortage) == Blame::step_size);
}

TEST_CASE("a lasting gain needs rises that recur and go on") {
    CHECK(gain({10, 20, 30}) == 20);
    CHECK(gain({10, 90, 20, 30, 25, 40}) == 30);
    CHECK(gain({10, 10, 10, 90}) == 0);
    CHECK(gain({10, 20, 30, 30, 30, 30}) == 0);
    CHECK(gain({30, 10, 30, 10}) == 0);
    CHECK(gain({}) == 0);
}
