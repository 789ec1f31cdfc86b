// SARIF 2.1.0, as code scanning reads it: a result for each finding, at the user's line.
#include <fmt/core.h>

#include <cctype>
#include <nlohmann/json.hpp>

#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/formats.hpp"
#include "output/provenance.hpp"
#include "output/remarks.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t max_frames = 100;

// In a message, brackets would make a link, and braces a placeholder.
Json message(std::string_view printable_text) {
    std::string text;
    for (const char letter : printable_text) {
        if (letter == '[' || letter == ']' || letter == '\\') text += '\\';
        if (letter == '{' || letter == '}') text += letter;
        text += letter;
    }
    return {{"text", text}};
}

std::string uri_of(std::string_view path) {
    std::string uri = path.starts_with('/') ? "file://" : "";
    for (const unsigned char letter : path) {
        const bool is_plain =
            std::isalnum(letter) != 0 || std::string_view("/-._~").find(letter) != std::string_view::npos;
        uri += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", letter);
    }
    return uri;
}

Json physical_location(std::string_view file, std::uint32_t line) {
    Json place = {{"artifactLocation", {{"uri", uri_of(file)}}}};
    if (line != 0) place["region"] = {{"startLine", line}};
    return place;
}

Json location_of(const Frame& frame) {
    Json location = {{"message", message(printable(label_of(frame)))}};
    if (!frame.file.empty()) location["physicalLocation"] = physical_location(frame.file, frame.line);
    return location;
}

// GitHub refuses a result that names no file, so the dump stands in where the source is unknown.
Json main_location(const Finding& finding, const Report& report) {
    const Frame* frame = blamed_frame(finding);
    if (frame != nullptr && !frame->file.empty()) return location_of(*frame);
    return {{"physicalLocation", physical_location(report.dump, 0)}};
}

Json stack_of(const Site& site) {
    Json frames = Json::array();
    for (const Frame& frame : site.frames) {
        if (frames.size() < max_frames) frames.push_back({{"location", location_of(frame)}});
    }
    return {{"frames", frames}};
}

// GitHub shows no stacks, but it does show the steps of a flow that have a file.
Json flow_to(const Site& site) {
    Json steps = Json::array();
    for (const Frame& frame : site.frames) {
        if (steps.size() < max_frames && !frame.file.empty())
            steps.insert(steps.begin(), Json{{"location", location_of(frame)}});
    }
    return steps;
}

Json result_of(const Finding& finding, const Report& report) {
    Json result = {
        {"ruleId", finding.as<Breach>() != nullptr ? "peak" : "growth"},
        {"level", finding.gating ? "error" : "note"},
        {"message",
         message(fmt::format("{}\n{}", printable(growth_phrase(finding, report)), facts_as_text(finding)))},
        {"locations", Json::array({main_location(finding, report)})},
        {"partialFingerprints",
         {{"primaryLocationLineHash", finding.id + ":1"}, {"stepleakFindingId/v1", finding.id}}},
    };
    if (finding.sites.empty()) return result;
    result["stacks"] = Json::array({stack_of(finding.sites.front())});
    if (const Json steps = flow_to(finding.sites.front()); !steps.empty())
        result["codeFlows"][0]["threadFlows"][0]["locations"] = steps;
    return result;
}

Json rule(std::string_view id, std::string_view title, std::string_view help) {
    return {{"id", id},
            {"shortDescription", message(title)},
            {"fullDescription", message(help)},
            {"help", message(help)}};
}

Json invocation_of(const Report& report) {
    Json notifications = Json::array();
    const std::size_t gaps = remarks_in_words(report.gaps).size();
    for (const Fact& remark : remarks_on(report)) {
        const bool is_gap = notifications.size() < gaps;
        notifications.push_back(
            {{"level", is_gap                      ? "error"
                       : remark.label == "Warning" ? "warning"
                                                   : "note"},
             {"message", message(fmt::format("{}: {}", remark.label, printable(remark.text)))}});
    }
    // As results with `suppressions`, GitHub would still open alerts for them.
    for (const Finding& finding : report.findings) {
        if (!finding.excuse) continue;
        notifications.push_back(
            {{"level", "note"},
             {"message", message(printable(fmt::format("Excused: {} [{}]: {}", growth_phrase(finding, report),
                                                       finding.id, excuse_in_words(finding).reason)))},
             {"locations", Json::array({main_location(finding, report)})}});
    }
    Json invocation = {{"executionSuccessful", report.verdict != Verdict::inconclusive},
                       {"toolExecutionNotifications", notifications},
                       {"properties", {{"run", printable(run_in_words(report))}}}};
    if (const std::string start = start_time(report); !start.empty()) invocation["startTimeUtc"] = start;
    return invocation;
}

std::string render_sarif(const Report& report, const RenderOptions& /*options*/) {
    Json run;
    run["tool"]["driver"] = {
        {"name", "stepleak"},
        {"version", own_version()},
        {"rules",
         Json::array(
             {rule("growth", "Memory keeps growing",
                   "Live memory still grows at the end of the run. `stepleak why` shows who holds it."),
              rule("peak", "Memory passes its ceiling",
                   "More memory was live than max-peak allows. `stepleak peak` shows what it was.")})},
    };
    run["invocations"] = Json::array({invocation_of(report)});
    run["results"] = Json::array();
    for (const Finding& finding : report.findings) {
        if (!finding.excuse) run["results"].push_back(result_of(finding, report));
    }

    const Json log = {{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                      {"version", "2.1.0"},
                      {"runs", Json::array({run})}};
    return log.dump(2) + "\n";
}

const ReportFormat sarif("sarif", {".sarif"}, render_sarif);

}  // namespace
}  // namespace stepleak::analyzer
