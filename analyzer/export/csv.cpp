// A row for each snapshot of each process, as in RFC 4180.
#include <fmt/core.h>

#include "export/history.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

// A spreadsheet would run text that starts like a formula, so that gets an apostrophe.
std::string cell(std::string_view untrusted) {
    const std::string text = printable(untrusted);
    if (text.empty()) return "";
    const std::size_t first = text.find_first_not_of(' ');
    std::string quoted = first != std::string::npos && first == text.find_first_of("=+-@") ? "\"'" : "\"";
    for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
    return quoted + '"';
}

template <typename Number>
std::string cell_or_empty(const std::optional<Number>& number) {
    return number ? std::to_string(*number) : "";
}

void add_rows(const History& history, std::string& text) {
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
                        name_of(snapshot.boundary), history.timeline.position(process, Unit::step, index),
                        trial, cell(snapshot.label));
        for (std::size_t domain = 0; domain < format::domain_count; ++domain) {
            const auto found = history.domains.find(static_cast<Domain>(domain));
            text += fmt::format(",{}", found == history.domains.end() ? 0 : found->second[index]);
        }
        text += fmt::format(",{}\r\n", cell_or_empty(history.resident[index]));
    }
}

}  // namespace

Exported export_csv(const ExportRequest& request) {
    Exported exported{"host,pid,rank,role,seconds,boundary,step,trial,label", {}};
    for (const std::string_view domain : format::domain_names) exported.content += fmt::format(",{}", domain);
    exported.content += ",resident\r\n";
    exported.warnings =
        visit_histories(request, [&](const History& history) { add_rows(history, exported.content); });
    return exported;
}

}  // namespace stepleak::analyzer
