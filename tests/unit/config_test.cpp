#include "gate/config.hpp"

#include <string>

#include "catch.hpp"

namespace stepleak::analyzer {
namespace {

std::optional<Config> parse(std::string_view text, const std::string& path) {
    constexpr std::array<std::string_view, 2> domains = {"heap", "cuda_tensor"};
    return parse_config(text, path, domains);
}

}  // namespace

TEST_CASE("a configuration sets what it names and keeps the other defaults") {
    const std::string start = GENERATE("", "\xef\xbb\xbf");
    const Config config = *parse(start +
                                     "max_growth = '1 kb / step'\r\n"
                                     "Warm-Up = [10, '1 trial']\r\n"
                                     "max-peak = '2GiB'\r\n"
                                     "[domain.cuda-tensor]\r\n"
                                     "max-growth = ['0/step']\r\n"
                                     "[[suppress]]\r\n"
                                     "id = '7C1E90AB'\r\n"
                                     "reason = 'upstream'\r\n"
                                     "budget = '40KiB/step'\r\n"
                                     "expires = '2030-01-31'\r\n",
                                 "stepleak.toml");
    CHECK(config.limits.overall.at(Unit::step) == 1000);
    CHECK(config.limits.overall.at(Unit::trial) == 131072);
    CHECK(config.limits.by_domain.at({"cuda_tensor", Unit::step}) == 0);
    CHECK(config.limits.warm_up == std::map<Unit, double>{{Unit::step, 10}, {Unit::trial, 1}});
    CHECK(config.ceilings.at(0).bytes == 2147483648.0);

    const Suppression& suppression = config.suppressions.at(0);
    CHECK(suppression.name.where == "stepleak.toml:6");
    CHECK(suppression.id == "7c1e90ab");
    CHECK(suppression.budget.at(Unit::step) == 40960);
    CHECK(suppression.name.expires == "2030-01-31");
}

TEST_CASE("a pyproject.toml is ours only under tool.stepleak") {
    CHECK_FALSE(parse("[tool.ruff]\nline-length = 99\n", "a/pyproject.toml"));
    const auto config = parse("[project]\n[tool.stepleak]\nwarm-up = 5\n", "a/pyproject.toml");
    CHECK(config.value().limits.warm_up.at(Unit::step) == 5);
}

TEST_CASE("a mistake gets its file, its line and a suggestion") {
    const auto [text, line, message] = GENERATE(table<std::string, int, std::string>({
        {"max-grwoth = '1kB/step'", 1, "did you mean 'max-growth'?"},
        {"\n\nmax-growth = 4KiB/step", 3, "put the value in double quotes"},
        {"max-growth = \u201c4KiB/step\u201d", 1, "curly quotes"},
        {"max-growth: '4KiB/step'", 1, "a setting looks like"},
        {"max-growth = 4096", 1, "expected /step"},
        {"max-growth = true", 1, "double quotes"},
        {"max-growth = ['1kB/step',\n'2kB/step']", 2, "give each unit once"},
        {"max-growth = '1kB/step'\nmax_growth = '1MB/trial'", 2, "given twice"},
        {"max-peak = 40", 1, "expected a size unit"},
        {"[domain.cuda_tensors]", 1, "did you mean 'cuda_tensor'?"},
        {"[domain.heap]\nwarm-up = 3", 2, "expected max-growth or max-peak"},
        {"[[supress]]", 1, "did you mean 'suppress'?"},
        {"suppress = ['7c1e90ab']", 1, "expected a table"},
        {"\n[[suppress]]\ntype = 'Tensor'", 2, "has no reason"},
        {"[[suppress]]\nreason = 'r'", 1, "give it an id, frame, type or holder"},
        {"[[suppress]]\nframe = '*'", 2, "every finding"},
        {"[[suppress]]\nframe = ' '", 2, "is empty"},
        {"warm-up\u00a0= 5", 1, "no-break space"},
        {"[[suppress]]\nid = '7c1e'", 2, "8 hexadecimal digits"},
        {"[[suppress]]\nexpires = '01/02/2030'", 2, "year-month-day"},
        {"[[suppress]]\nexpires = 01/02/2030", 2, "year-month-day"},
        {"[[suppress]]\nexpires = '2030-02-30'", 2, "year-month-day"},
        {"[[suppress]]\nmax-growth = '1kB/step'", 2, "unknown key of a suppression"},
        {"warm-up = 3\n[tool.stepleak]\nmax-peak = '1GB'", 2, "unknown key 'tool'"},
    }));
    CAPTURE(text);
    CHECK_THROWS_WITH(
        parse(text, "stepleak.toml"),
        ContainsSubstring("stepleak.toml:" + std::to_string(line) + ": ") && ContainsSubstring(message));
}

}  // namespace stepleak::analyzer
