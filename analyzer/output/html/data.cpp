#include "output/html/data.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "account/peaks.hpp"
#include "output/accounts_text.hpp"
#include "output/describe.hpp"
#include "output/html/findings.hpp"
#include "output/html/flame.hpp"
#include "output/html/values.hpp"
#include "output/json.hpp"
#include "output/peaks.hpp"
#include "output/words.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer::page {
namespace {

// At full detail.
constexpr std::size_t max_findings = 64;
constexpr std::size_t max_processes = 4096;
constexpr std::size_t max_curve_values = 160'000;
constexpr std::size_t max_flame_nodes = 12'000;
constexpr std::size_t max_close_looks = 4;

constexpr std::size_t shortest_name = 16;
constexpr std::size_t peak_lines = 8;
constexpr std::size_t fewest_points = 8;

Json frame_json(const Frame& frame, std::size_t limit) {
    std::string_view kind = frame.kind == FrameKind::python ? "python" : "native";
    if (frame.kind > FrameKind::python) kind = "label";
    const std::string place =
        frame.file.empty() ? frame.module : fmt::format("{}:{}", frame.file, frame.line);
    return {text(frame.function, limit), text(place, limit), kind, frame.user ? 1 : 0};
}

class PageData {
public:
    PageData(const Report& report, const Dump& dump, unsigned coarseness)
        : report_(report), dump_(dump), detail_{coarseness} {}

    Json build() {
        Json json = {{"dump", text(report_.dump)},
                     {"verdict", name_of(report_.verdict)},
                     {"leak", text(leak_phrase(report_), max_sentence)},
                     {"sentence", text(verdict_sentence(report_), max_sentence)},
                     {"forecast", text(forecast_in_words(report_))},
                     {"findingCount", report_.findings.size()},
                     {"processCount", report_.processes.size()}};
        for (const Domain& domain : dump_.domains())
            json["domains"][domain.name()] = text(domain.memory_words());
        json["findings"] = first_of(report_.findings, detail_.of(max_findings), [&](auto& one) {
            return finding_json(one, report_, dump_, detail_, tree_);
        });
        json["remarks"] = first_of(remarks_on(report_), detail_.of(max_list), [](const Fact& fact) {
            return Json{{"label", fact.label}, {"text", text(fact.text, max_sentence)}};
        });
        json["levelledOff"] = first_of(report_.levelled_off, max_list, [](const Plateau& plateau) {
            return text(plateau_in_words(plateau), max_sentence);
        });
        const std::vector<std::size_t> closely_seen = choose_close_looks();
        json["processes"] = processes(closely_seen);
        json["closeLooks"] =
            first_of(closely_seen, max_close_looks, [&](auto index) { return close_look(index); });
        // One stack of long names can fill the page, so they are cut too once there is little else to leave
        // out.
        const std::size_t name_size = std::clamp(detail_.of(8 * max_name), shortest_name, max_name);
        json["frames"] =
            first_of(tree_.frames(), SIZE_MAX, [&](auto& frame) { return frame_json(frame, name_size); });
        json["nodes"] =
            first_of(tree_.nodes(), SIZE_MAX, [](auto node) { return Json{node.parent, node.frame}; });
        return json;
    }

private:
    // The processes that get a flame graph and a peak: the one that ran out, the ones most to blame, the
    // fullest, and the first ranks.
    [[nodiscard]] std::vector<std::size_t> choose_close_looks() const {
        const auto& all = report_.processes;
        std::vector<std::size_t> chosen;
        const auto add = [&](std::size_t index) {
            const bool is_new = index < all.size() && std::ranges::count(chosen, index) == 0;
            if (is_new && !all[index].curves.empty() && chosen.size() < detail_.of(max_close_looks))
                chosen.push_back(index);
        };
        if (const ProcessSummary* failed = find_failed_process(report_)) add(failed - all.data());
        for (const Finding& finding : report_.findings) add(largest_share(finding));
        add(std::ranges::max_element(all, {}, &ProcessSummary::peak_bytes) - all.begin());
        for (std::size_t index = 0; index < all.size() && all[index].role == Role::main; ++index) add(index);
        return chosen;
    }

    // Those that were judged. Where there are too many, the ones that grow come first.
    [[nodiscard]] Json processes(const std::vector<std::size_t>& closely_seen) const {
        const auto& all = report_.processes;
        std::map<std::size_t, std::map<Unit, double>> growth;
        std::set<std::size_t> shown(closely_seen.begin(), closely_seen.end());
        for (const Finding& finding : report_.findings) {
            for (const Share& share : finding.shares) {
                growth[share.process][finding.unit] += share.bytes_per_unit;
                if (shown.size() < detail_.of(max_processes)) shown.insert(share.process);
            }
        }
        for (std::size_t index = 0; index < all.size() && shown.size() < detail_.of(max_processes); ++index) {
            if (all[index].role == Role::main || !all[index].curves.empty()) shown.insert(index);
        }
        std::size_t curves = 1;
        for (const std::size_t index : shown) curves += all.at(index).curves.size();
        const std::size_t points = std::max(detail_.of(max_curve_values) / curves, fewest_points);

        Json array = Json::array();
        for (const std::size_t index : shown) {
            Json json = process(index, std::ranges::count(closely_seen, index) > 0 ? SIZE_MAX : points);
            for (const auto& [unit, bytes] : growth[index]) json["growth"][name_of(unit)] = whole(bytes);
            array.push_back(std::move(json));
        }
        return array;
    }

    [[nodiscard]] Json process(std::size_t index, std::size_t points) const {
        const ProcessSummary& process = report_.processes[index];
        Json json = {{"index", index},
                     {"name", process_in_words(process)},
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
            json["curves"][domain.name()] = curve_json(curve, points);
        json["trialStarts"] =
            first_of(process.trial_starts, points, [](double at) { return std::round(at * 100) / 100; });
        return json;
    }

    // The command of a process that multiprocessing has spawned says nothing about the job.
    [[nodiscard]] std::string typed_command(std::size_t index) const {
        const auto is_spawned = [](std::string_view command) {
            return command.find("from multiprocessing.") != std::string_view::npos;
        };
        const std::string& own = report_.processes[index].command;
        for (auto up = dump_.members()[index].parent; up && is_spawned(own);
             up = dump_.members()[*up].parent) {
            if (std::string command = joined(dump_.members()[*up].info.arguments, " "); !is_spawned(command))
                return command;
        }
        return own;
    }

    Json close_look(std::size_t index) {
        const ProcessSummary& summary = report_.processes[index];
        Json json = {{"process", index},
                     {"command", text(typed_command(index))},
                     {"exact", summary.exact},
                     {"stepBoundary", text(steps_in_words(summary.boundaries))},
                     {"trialBoundary", text(trials_in_words(summary.boundaries))}};
        const Process process = dump_.load(dump_.members()[index]);
        add_flame(index, process, json);
        add_peaks(summary, process, json);
        return json;
    }

    void add_flame(std::size_t index, const Process& process, Json& json) {
        FlameRequest request{{}, detail_.of(max_flame_nodes)};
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
            json["rows"].push_back({key.first.name(), key.second, first_of(bytes, SIZE_MAX, delta)});
        }
    }

    void add_peaks(const ProcessSummary& summary, const Process& process, Json& json) {
        const Peaks peaks = find_peaks(process, make_timeline(process, dump_.selection()),
                                       detail_.of(peak_lines), dump_.symbolizer());
        const auto live_set = [&](const LiveSet& set) {
            const auto line = [&](const LiveLine& one) {
                return site_json(one.largest, one.live.bytes, tree_);
            };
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
        const Accounts& accounts = summary.accounts;
        Json& lines = json["accounts"] = first_of(accounts.devices, max_list, device_in_words);
        if (accounts.host) lines.push_back(host_in_words(*accounts.host));
        for (const Drift& drift : accounts.drifts)
            lines.push_back("Unexplained growth: " + drift_in_words(drift));
        if (!accounts.out_of_memory) return;
        Screen screen;
        put_out_of_memory(screen, summary);
        json["failure"] = live_set(peaks.at_failure);
        json["failure"]["text"] = screen.text();
    }

    const Report& report_;
    const Dump& dump_;
    Detail detail_;

    CallTree tree_;
};

}  // namespace

std::string data(const Report& report, const Dump& dump, unsigned coarseness) {
    return PageData(report, dump, coarseness).build().dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace stepleak::analyzer::page
