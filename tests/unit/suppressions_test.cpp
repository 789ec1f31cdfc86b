#include "gate/suppressions.hpp"

#include <string>
#include <vector>

#include "base/pattern.hpp"
#include "catch.hpp"
#include "gate/baseline.hpp"
#include "output/remarks.hpp"

namespace stepleak::analyzer {
namespace {

Site site_in(const std::string& file, double bytes_per_unit) {
    Frame frame;
    frame.function = "train";
    frame.file = file;
    frame.path = "/src/" + file;
    frame.line = 22;
    Site site;
    site.bytes_per_unit = bytes_per_unit;
    site.frames = {frame};
    return site;
}

// 10,000 bytes per step on each of two ranks.
Report leaking() {
    Finding finding;
    finding.id = "7c1e90ab";
    finding.bytes_per_unit = 20000;
    finding.ranks = {0, 1};
    finding.shares = {{0, 10000, {}}, {1, 10000, {}}};
    finding.sites = {site_in("cause.py", 1000), site_in("victim.py", 17000), site_in("small.py", 2000)};
    finding.objects = {{"torch.distributed.DTensor", 1, 0, {}}};
    finding.holder.path = {{PathStep::Kind::object, "state_dict._get_fqns"},
                           {PathStep::Kind::index, "0"},
                           {PathStep::Kind::object, "Net"}};
    Report report;
    report.findings = {finding};
    return report;
}

Suppression with(std::string Suppression::* key, const std::string& value) {
    Suppression suppression;
    suppression.name.where = "stepleak.toml:3";
    suppression.name.reason = "upstream";
    suppression.*key = value;
    return suppression;
}

Report suppressed(const Suppression& suppression, Report report = leaking()) {
    suppress(report, {&suppression, 1}, "2030-01-31");
    return report;
}

bool excuses(const Suppression& suppression) {
    return suppressed(suppression).findings[0].excuse.has_value();
}

Report compared(double baseline_per_rank, Report report = leaking()) {
    Finding known;
    known.id = "7c1e90ab";
    known.shares = {{0, baseline_per_rank, {}}};
    excuse_known(report, {{known}, {{}}, {0}, false});
    return report;
}

}  // namespace

TEST_CASE("a pattern matches whole words") {
    CHECK(occurs_in("train.py:2", "a/train.py:22 a/train.py:2 in f"));
    CHECK_FALSE(occurs_in("train.py:2", "train.py:22"));
    CHECK_FALSE(occurs_in("train.py", "pretrain.py"));
    CHECK(occurs_in("torch/*/_op_schema.py", "torch/distributed/tensor/_op_schema.py:405"));
    CHECK(occurs_in("*Tensor*", "DTensorSpec"));
    CHECK(occurs_in("key[0]", "cache -> key[0] -> Net"));
    CHECK_FALSE(occurs_in("b*a", "a b"));
}

TEST_CASE("a suppression matches by id, frame, type or holder") {
    CHECK(excuses(with(&Suppression::id, "7c1e90ab")));
    CHECK(excuses(with(&Suppression::frame, "cause.py:22 in train")));
    CHECK(excuses(with(&Suppression::frame, "src/victim.py")));
    CHECK(excuses(with(&Suppression::type, "DTensor")));
    CHECK(excuses(with(&Suppression::holder, "_get_fqns -> [0]")));

    CHECK_FALSE(excuses(with(&Suppression::frame, "small.py")));
    CHECK_FALSE(excuses(with(&Suppression::type, "Tensor")));
    Suppression both = with(&Suppression::type, "DTensor");
    both.holder = "other_cache";
    CHECK(remarks_in_words(suppressed(both).unused_suppressions) ==
          std::vector<std::string>{"stepleak.toml:3 (upstream)"});
}

TEST_CASE("a suppression holds through its last day") {
    Suppression suppression = with(&Suppression::type, "DTensor");
    suppression.name.expires = "2030-01-31";
    CHECK(excuses(suppression));

    suppression.name.expires = "2030-01-30";
    const Report report = suppressed(suppression);
    CHECK_THAT(remarks_in_words(report.warnings).at(0), ContainsSubstring("expired on 2030-01-30"));
    CHECK_FALSE(compared(10000, report).findings[0].excuse);
}

TEST_CASE("a budget covers all its findings together in one process") {
    Suppression suppression = with(&Suppression::type, "DTensor");
    suppression.budget = {{Unit::step, 15000}};
    CHECK(excuses(suppression));

    Report two = leaking();
    two.findings.push_back(two.findings[0]);
    two = suppressed(suppression, two);
    CHECK_FALSE(two.findings[0].excuse);
    CHECK_THAT(remarks_in_words(two.warnings).at(0), ContainsSubstring("over its budget: 20.0 kB per step"));

    suppression.budget = {{Unit::trial, 1e9}};
    CHECK_THAT(remarks_in_words(suppressed(suppression).warnings).at(0),
               ContainsSubstring("no budget per step"));
}

TEST_CASE("a baseline excuses what is no worse on each rank") {
    CHECK(compared(8000).findings[0].excuse);
    CHECK_FALSE(compared(7900).findings[0].excuse);
    CHECK_THAT(remarks_in_words(compared(7900).notes).at(0), ContainsSubstring("7c1e90ab is worse"));
}

TEST_CASE("only a report of this schema is a baseline") {
    const auto [text, message] = GENERATE(table<std::string, std::string>({
        {"", "parse error at line 1"},
        {"LEAK  16.8 MB per trial", "line 1"},
        {R"({"schema": 1, "from": "step:1", "sites": []})", "no list of findings"},
        {R"({"schema": 2, "findings": []})", "schema 2"},
        {R"({"schema": 1, "verdict": "leak", "findings": [{"id": "7c1e90ab"}]})", "'unit'"},
    }));
    CHECK_THROWS_WITH(parse_baseline(text, "old.json"),
                      ContainsSubstring("old.json") && ContainsSubstring(message));
}

}  // namespace stepleak::analyzer
