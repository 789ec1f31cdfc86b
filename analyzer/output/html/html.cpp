// The page of a report.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "output/accounts_text.hpp"
#include "output/advice.hpp"
#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/html/flame.hpp"
#include "output/html/page.hpp"
#include "output/html/page_files.hpp"
#include "output/html/resources.hpp"
#include "output/html/source.hpp"
#include "output/provenance.hpp"
#include "output/stacks.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

// A page that is too large is built again, with the limits below halved, at most so many times.
constexpr std::size_t max_page_size = 4'900'000;
constexpr unsigned max_halvings = 12;

constexpr std::size_t max_findings = 64;
constexpr std::size_t max_processes = 4096;
constexpr std::size_t max_curve_values = 160'000;
constexpr std::size_t max_flame_nodes = 12'000;
constexpr std::size_t max_detailed_processes = 4;
constexpr std::size_t max_sites = 8;
constexpr std::size_t max_list = 64;
constexpr std::size_t peak_lines = 8;

constexpr std::size_t max_sources = 3;
constexpr std::size_t shortest_name = 16;
constexpr std::size_t fewest_points = 8;

// Evenly spaced values, each as its difference from the one before.
Json curve_json(const Curve& curve, std::size_t points) {
    if (curve.empty()) return nullptr;
    points = std::min(points, curve.size());
    Json steps = Json::array();
    double before = 0;
    for (std::size_t point = 0; point < points; ++point) {
        const double bytes =
            std::round(curve[point * (curve.size() - 1) / std::max<std::size_t>(points - 1, 1)].bytes);
        steps.push_back(whole(bytes - std::exchange(before, bytes)));
    }
    return {{"from", curve.front().position}, {"to", curve.back().position}, {"deltas", std::move(steps)}};
}

Json frame_row(const Frame& frame, std::size_t limit) {
    std::string_view kind = frame.kind == FrameKind::python ? "python" : "native";
    if (frame.kind > FrameKind::python) kind = "label";
    const std::string place =
        frame.file.empty() ? frame.module : fmt::format("{}:{}", frame.file, frame.line);
    return {text(frame.function, limit), text(place, limit), kind, frame.user ? 1 : 0};
}

// The position among the report's processes of the one that has the most of it.
std::size_t largest_share(const Finding& finding) {
    const auto share = std::ranges::max_element(finding.shares, {}, &Share::bytes_per_unit);
    return share == finding.shares.end() ? 0 : share->process;
}

class PageData {
public:
    PageData(const Report& report, const Dump& dump, unsigned halvings)
        : report_(report), dump_(dump), halvings_(halvings) {}

    Json build() {
        Json json = {{"dump", text(report_.dump)},
                     {"run", text(run_in_words(report_), max_sentence)},
                     {"verdict", name_of(report_.verdict)},
                     {"leak", text(leak_phrase(report_), max_sentence)},
                     {"sentence", text(verdict_sentence(report_), max_sentence)},
                     {"forecast", text(forecast_in_words(report_))},
                     {"findingCount", report_.findings.size()},
                     {"processCount", report_.processes.size()}};
        for (const Domain& domain : dump_.domains())
            json["domains"][printable(domain.name())] = text(domain.memory_words());
        json["findings"] =
            first_of(report_.findings, scaled(max_findings), [&](auto& one) { return finding_json(one); });
        const std::vector<Fact> remarks = remarks_on(report_);
        json["remarkCount"] = remarks.size();
        json["remarks"] = first_of(remarks, scaled(max_list), [](const Fact& fact) {
            return Json{{"label", fact.label}, {"text", text(fact.text, max_sentence)}};
        });
        json["levelledOff"] = first_of(report_.levelled_off, max_list, [](const Plateau& plateau) {
            return text(plateau_in_words(plateau), max_sentence);
        });
        const std::vector<std::size_t> detailed = choose_detailed_processes();
        json["processes"] = processes(detailed);
        json["details"] =
            first_of(detailed, max_detailed_processes, [&](auto index) { return process_details(index); });
        // One stack of long names can fill the page, so names are cut too in the last halvings.
        const std::size_t name_size = std::clamp(scaled(8 * max_name), shortest_name, max_name);
        json["frames"] =
            first_of(tree_.frames(), SIZE_MAX, [&](auto& frame) { return frame_row(frame, name_size); });
        json["nodes"] =
            first_of(tree_.nodes(), SIZE_MAX, [](auto node) { return Json{node.parent, node.frame}; });
        return json;
    }

private:
    [[nodiscard]] std::size_t scaled(std::size_t limit) const {
        return std::max<std::size_t>(limit >> halvings_, 1);
    }

    Json site_json(const Site& site, std::int64_t bytes) {
        return {{"bytes", bytes},
                {"domain", printable(site.domain.name())},
                {"place", text(folded_stack(site.frames).front())},
                {"node", tree_.add(0, site.frames)}};
    }

    [[nodiscard]] Json holder_json(const Holder& holder) const {
        const auto path = [&](const HolderPath& steps) {
            const std::vector<std::string> names = step_labels(steps);
            Json json = first_of(names, max_list, [](const std::string& name) { return text(name); });
            if (names.size() > max_list) json.back() = "... " + text(names.back());
            return json;
        };
        return {{"kind", name_of(holder.kind)},
                {"detail", text(detail_in_words(holder), max_sentence)},
                {"path", path(holder.path)},
                {"others", first_of(holder.other_paths, scaled(max_sites), path)}};
    }

    Json finding_json(const Finding& finding) {
        const std::size_t process = largest_share(finding);
        Json json = {{"id", finding.id},
                     {"gating", finding.gating},
                     {"summary", text(summary_in_words(finding), max_sentence)},
                     {"growth", text(growth_phrase(finding, report_), max_sentence)},
                     {"advice", text(advice_in_words(finding), max_sentence)},
                     {"unit", name_of(finding.unit)},
                     {"from", finding.from},
                     {"to", finding.to},
                     {"process", process},
                     {"processCount", finding.shares.size()},
                     {"curve", curve_json(finding.curve, SIZE_MAX)},
                     {"holder", holder_json(finding.holder)},
                     {"hasLoser", finding.holder.loser.has_value()},
                     {"siteCount", finding.site_count}};
        if (finding.excuse) json["excuse"] = text(excuse_in_words(finding).both(), max_sentence);
        json["objects"] = first_of(finding.objects, scaled(max_sites), [](const ObjectGrowth& object) {
            return Json{{"type", text(object.type)},
                        {"count", count_in_words(object.per_unit, "")},
                        {"bytes", whole(object.bytes_per_unit)},
                        {"tensor", object.tensor ? text(tensor_and_name(*object.tensor)) : ""}};
        });
        json["sites"] = first_of(finding.sites, scaled(max_sites),
                                 [&](const Site& one) { return site_json(one, whole(one.bytes_per_unit)); });
        const std::uint64_t start =
            finding.sites.empty() ? 0 : dump_.members().at(process).info.wall_clock_ns;
        json["sources"] = first_of(frames_to_quote(finding), max_sources, [&](const Frame* frame) {
            const Excerpt excerpt = read_excerpt(*frame, start);
            return Json{{"place", text(label_of(*frame))},
                        {"line", frame->line},
                        {"first", excerpt.first_line},
                        {"lines", first_of(excerpt.lines, SIZE_MAX, [](auto& line) { return text(line); })},
                        {"problem", excerpt.problem}};
        });
        return json;
    }

    // The processes that get a flame graph and a peak: the one that ran out, the ones most to blame, the
    // fullest, and the first ranks.
    [[nodiscard]] std::vector<std::size_t> choose_detailed_processes() const {
        const auto& all = report_.processes;
        std::vector<std::size_t> chosen;
        const auto add = [&](std::size_t index) {
            const bool is_new = index < all.size() && std::ranges::count(chosen, index) == 0;
            if (is_new && !all[index].curves.empty() && chosen.size() < scaled(max_detailed_processes))
                chosen.push_back(index);
        };
        if (const ProcessSummary* failed = find_failed_process(report_)) add(failed - all.data());
        for (const Finding& finding : report_.findings) add(largest_share(finding));
        add(std::ranges::max_element(all, {}, &ProcessSummary::peak_bytes) - all.begin());
        for (std::size_t index = 0; index < all.size() && all[index].role == Role::main; ++index) add(index);
        return chosen;
    }

    // Those that were judged. Where there are too many, the ones that grow come first.
    [[nodiscard]] Json processes(const std::vector<std::size_t>& detailed) const {
        const auto& all = report_.processes;
        std::map<std::size_t, std::map<Unit, double>> growth;
        std::set<std::size_t> shown(detailed.begin(), detailed.end());
        for (const Finding& finding : report_.findings) {
            for (const Share& share : finding.shares) {
                growth[share.process][finding.unit] += share.bytes_per_unit;
                if (shown.size() < scaled(max_processes)) shown.insert(share.process);
            }
        }
        for (std::size_t index = 0; index < all.size() && shown.size() < scaled(max_processes); ++index) {
            if (all[index].role == Role::main || !all[index].curves.empty()) shown.insert(index);
        }
        std::size_t curves = 1;
        for (const std::size_t index : shown) curves += all.at(index).curves.size();
        const std::size_t points = std::max(scaled(max_curve_values) / curves, fewest_points);

        Json array = Json::array();
        for (const std::size_t index : shown) {
            Json json = process(index, std::ranges::count(detailed, index) > 0 ? SIZE_MAX : points);
            for (const auto& [unit, bytes] : growth[index]) json["growth"][name_of(unit)] = whole(bytes);
            array.push_back(std::move(json));
        }
        return array;
    }

    [[nodiscard]] Json process(std::size_t index, std::size_t points) const {
        const ProcessSummary& process = report_.processes[index];
        Json json = {{"index", index},
                     {"name", text(process_in_words(process))},
                     {"role", name_of(process.role)},
                     {"host", text(process.host)},
                     {"pid", process.pid},
                     {"steps", process.steps},
                     {"trials", process.trials},
                     {"seconds", std::round(process.seconds * 10) / 10},
                     {"complete", process.complete},
                     {"peak", process.peak_bytes},
                     {"unit", name_of(process.curve_unit)},
                     {"growth", Json::object()},
                     {"curves", Json::object()}};
        if (process.role == Role::helper) json["command"] = text(process.command);
        for (const auto& [domain, curve] : process.curves)
            json["curves"][printable(domain.name())] = curve_json(curve, points);
        json["trialStarts"] =
            first_of(process.trial_starts, points, [](double at) { return std::round(at * 100) / 100; });
        return json;
    }

    Json process_details(std::size_t index) {
        const ProcessSummary& summary = report_.processes[index];
        Json json = {{"process", index},
                     {"exact", summary.exact},
                     {"stepBoundary", text(steps_in_words(summary.boundaries))},
                     {"trialBoundary", text(trials_in_words(summary.boundaries))}};
        const Process process = dump_.load(dump_.members()[index]);
        add_flame(index, process, json);
        add_peaks(summary, process, json);
        const Timeline timeline = dump_.timeline(dump_.members()[index], process);
        json["histories"] = histories_json(process, timeline, summary);
        json["course"] = course_json(process, timeline);
        return json;
    }

    void add_flame(std::size_t index, const Process& process, Json& json) {
        FlameRequest request{{}, scaled(max_flame_nodes)};
        for (const Finding& finding : report_.findings) {
            if (largest_share(finding) == index && request.wanted.size() < max_sites)
                request.wanted.emplace_back(finding.unit, finding.from);
        }

        json["moments"] = Json::array();
        json["rows"] = Json::array();
        if (process.snapshots.empty()) return;
        const Flame flame = make_flame(process, dump_.timeline(dump_.members()[index], process), request,
                                       dump_.symbolizer(), tree_);
        for (const auto& [snapshot, moment] : flame.moments) {
            Json& entry = json["moments"].emplace_back(Json{{"name", text(moment.name)}});
            for (const auto& [unit, position] : moment.positions) entry[name_of(unit)] = position;
        }
        for (const auto& [key, bytes] : flame.rows) {
            std::int64_t before = 0;
            const auto delta = [&](std::int64_t value) { return value - std::exchange(before, value); };
            json["rows"].push_back(
                {printable(key.first.name()), key.second, first_of(bytes, SIZE_MAX, delta)});
        }
    }

    void add_peaks(const ProcessSummary& summary, const Process& process, Json& json) {
        const Peaks peaks = find_peaks(process, make_timeline(process, dump_.selection()), scaled(peak_lines),
                                       dump_.symbolizer());
        const auto live_set = [&](const LiveSet& set) {
            const auto line = [&](const LiveLine& one) { return site_json(one.largest, one.live.bytes); };
            return Json{{"bytes", set.bytes},
                        {"sites", first_of(set.lines, SIZE_MAX, line)},
                        {"rest", set.bytes_left_out}};
        };
        json["peaks"] = first_of(peaks.pools, SIZE_MAX, [&](const Peak& peak) {
            Json entry = live_set(peak.set);
            entry.update({{"pool", text(pool_in_words(peak.pool, peaks))},
                          {"steps", peak.steps_before},
                          {"seconds", peak.seconds},
                          {"exact", peak.exact}});
            return entry;
        });
        json["compositions"] = compositions_json(peaks);
        const Accounts& accounts = summary.accounts;
        if (!accounts.out_of_memory) return;
        Screen screen;
        put_out_of_memory(screen, summary);
        json["failure"] = live_set(peaks.at_failure);
        json["failure"]["text"] = screen.text();
    }

    const Report& report_;
    const Dump& dump_;
    unsigned halvings_;
    CallTree tree_;
};

std::string render_html(const Report& report, const RenderOptions& options) {
    for (unsigned halvings = 0;; ++halvings) {
        std::string page = make_page(page_files::report_body, page_files::report_script,
                                     PageData(report, *options.dump, halvings).build());
        if (page.size() <= max_page_size || halvings == max_halvings) return page;
    }
}

const ReportFormat html("html", {".html", ".htm"}, render_html);

}  // namespace
}  // namespace stepleak::analyzer
