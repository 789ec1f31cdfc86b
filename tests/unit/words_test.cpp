#include "output/words.hpp"

#include "catch.hpp"

namespace stepleak::analyzer {

TEST_CASE("a count keeps the digits that matter") {
    CHECK(count_in_words(1, "step") == "1 step");
    CHECK(count_in_words(1234567, "process") == "1,234,567 processes");
    CHECK(count_in_words(2.44, "") == "2.4");
    CHECK(count_in_words(0.017, "") == "0.02");
}

TEST_CASE("an estimate is no more exact than it can be") {
    CHECK(estimate_in_words(37.9, Unit::step) == "37 steps");
    CHECK(estimate_in_words(2'040'041, Unit::step) == "2,000,000 steps");
    CHECK(estimate_in_words(4906, Unit::trial) == "4,900 trials");
    CHECK(estimate_in_words(15'589, Unit::trial) == "15,000 trials");
    CHECK(estimate_in_words(90, Unit::second) == "90 seconds");
    CHECK(estimate_in_words(4277, Unit::second) == "71 minutes");
    CHECK(estimate_in_words(1e6, Unit::second) == "12 days");
}

}  // namespace stepleak::analyzer
