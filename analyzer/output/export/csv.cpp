// A row for each snapshot of each process, as in RFC 4180.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.hpp"
#include "output/export/data.hpp"

namespace stepleak::analyzer {
namespace {

// A spreadsheet would run text that starts like a formula, so that gets an apostrophe.
std::string cell(std::string_view untrusted) {
    const std::string text = printable(untrusted);
    if (text.empty()) return "";
    const std::size_t first = text.find_first_not_of(' ');
    const bool is_formula = first != std::string::npos && first == text.find_first_of("=+-@");
    return fmt::format("\"{}{}\"", is_formula ? "'" : "", replace_all(text, '"', "\"\""));
}

// A name that a dump declares is quoted only if it needs to be.
std::string name_cell(std::string_view name) {
    const bool is_plain = std::ranges::all_of(
        name, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
    return is_plain ? std::string(name) : cell(name);
}

template <typename Number>
std::string cell_or_empty(const std::optional<Number>& number) {
    return number ? std::to_string(*number) : "";
}

void add_rows(const History& history, const std::set<Domain>& domains, std::string& text) {
    const Process& process = history.process;
    const std::string who = fmt::format("{},{},{},{}", cell(process.info.host), process.info.pid,
                                        cell_or_empty(history.member.rank), name_of(history.member.role));
    const Axis& trial_starts = history.timeline.trial_starts;
    auto next_trial = trial_starts.begin();
    double trial = 0;
    for (SnapshotIndex index = 0; index < process.snapshots.size(); ++index) {
        const Snapshot& snapshot = process.snapshots[index];
        for (; next_trial != trial_starts.end() && next_trial->snapshot <= index; ++next_trial)
            trial = next_trial->position;
        text +=
            fmt::format("{},{:.6f},{},{:.0f},{:.0f},{}", who, seconds(history.start_ns + snapshot.time_ns),
                        name_cell(boundary_name(process, snapshot)),
                        history.timeline.position(process, Unit::step, index), trial, cell(snapshot.label));
        for (const Domain& domain : domains) {
            const auto found = history.domains.find(domain);
            text += fmt::format(",{}", found == history.domains.end() ? 0 : found->second[index]);
        }
        text += fmt::format(",{}\r\n", cell_or_empty(history.resident[index]));
    }
}

Exported export_csv(const ExportRequest& request) {
    const std::string_view first_columns = "host,pid,rank,role,seconds,boundary,step,trial,label";
    Exported exported{std::string(first_columns), {}};
    const std::set<Domain> domains = request.dump.domains();
    for (const Domain& domain : domains) {
        // A reader that goes by name would take such a pool for the other column.
        const std::string& name = domain.name();
        const bool is_taken =
            name == "resident" || std::ranges::count(split_at(first_columns, ","), name) > 0;
        exported.content += ',' + name_cell(is_taken ? "pool:" + name : name);
    }
    exported.content += ",resident\r\n";
    exported.warnings = visit_histories(
        request.dump, [&](const History& history) { add_rows(history, domains, exported.content); });
    return exported;
}

const ExportFormat csv("csv", {".csv"}, {.run = export_csv});

}  // namespace
}  // namespace stepleak::analyzer
