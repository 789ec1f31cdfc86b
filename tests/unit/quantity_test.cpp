#include "base/quantity.hpp"

#include <array>
#include <string>

#include "catch.hpp"

namespace stepleak::analyzer {

TEST_CASE("rates are read as people type them") {
    const auto [text, bytes, unit] = GENERATE(table<std::string, double, Unit>({
        {"1KiB/step", 1024, Unit::step},
        {"1 kb / step", 1000, Unit::step},
        {"0.5MB/trial", 500000, Unit::trial},
        {".5 mib per Trial", 524288, Unit::trial},
        {" 256B/step\t", 256, Unit::step},
        {"4096/step", 4096, Unit::step},
        {"4096 per step", 4096, Unit::step},
        {"0/steps", 0, Unit::step},
        {"1_000 bytes/s", 1000, Unit::second},
        {"1e3B/sec", 1000, Unit::second},
        {"2Ki/second", 2048, Unit::second},
        {"3 kilobytes per step", 3000, Unit::step},
        {"2 MB per 1000 steps", 2000, Unit::step},
        {"3.6GB/hour", 1e6, Unit::second},
        {"4\u00a0KiB\u202f/\u00a0step", 4096, Unit::step},
    }));
    CAPTURE(text);
    CHECK(parse_rate(text).amount == Approx(bytes));
    CHECK(parse_rate(text).unit == unit);
}

TEST_CASE("a typo or an ambiguous rate gets a suggestion") {
    const auto [text, message] = GENERATE(table<std::string, std::string>({
        {"4KiB", "expected /step, /trial or /second"},
        {"4K/step", "write kB or KiB"},
        {"4g/step", "write GB or GiB"},
        {"1,5MB/step", "write 1.5 or 1500"},
        {"1,024B/step", "write 1.5 or 1500"},
        {"4KiB/setp", "did you mean 'step'?"},
        {"4KiB/epoch", "expected step, trial or second"},
        {"4KiBB/step", "did you mean 'KiB'?"},
        {"4KiB/", "expected step, trial or second"},
        {"-1KiB/step", "negative"},
        {"nan/step", "expected a number"},
        {"1e999/step", "expected a number"},
        {"1.2.3/step", "expected /step"},
        {"1 000 B/step", "expected /step"},
        {"1MB/0 steps", "divides by zero"},
        {"1kB/step, 1MB/trial", "write one value"},
        {"", "expected a number"},
    }));
    CAPTURE(text);
    CHECK_THROWS_WITH(parse_rate(text), ContainsSubstring(message));
}

TEST_CASE("a size needs its unit") {
    CHECK(parse_size("1.5 GiB") == 1610612736);
    CHECK(parse_size("0") == 0);
    CHECK_THROWS_WITH(parse_size("40"), ContainsSubstring("expected a size unit"));
    CHECK_THROWS_WITH(parse_size("40GB/step"), ContainsSubstring("'/step' is left over"));
}

TEST_CASE("each unit takes one span") {
    const std::array<std::string, 3> texts = {"20", "1 trial", "2min"};
    const std::map<Unit, double> expected = {{Unit::step, 20}, {Unit::trial, 1}, {Unit::second, 120}};
    CHECK(one_per_unit(texts, parse_span) == expected);

    const std::array<std::string, 2> twice = {"20", "30 steps"};
    CHECK_THROWS_WITH(one_per_unit(twice, parse_span), ContainsSubstring("give each unit once"));
}

}  // namespace stepleak::analyzer
