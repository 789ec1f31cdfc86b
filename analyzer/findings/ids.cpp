#include "findings/ids.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "base/text.hpp"
#include "stepleak/checksum.hpp"

namespace stepleak::analyzer {
namespace {

// The main line is the first with this share of the largest. Not a half, which real lines often have exactly.
constexpr double share_of_a_main_line = 0.45;

// A line with this share of the largest may have been the main one in another run.
constexpr double share_of_a_former_main_line = 0.1;

// Lines under this share of the default limit come and go between runs, so they are counted last.
constexpr double share_of_a_small_line = 0.25;

// As in ".layers.3.weight", where any of a model's like layers may stand for all.
bool has_numbered_child(std::string_view part) {
    return std::ranges::adjacent_find(part, [](char dot, unsigned char next) {
               return dot == '.' && std::isdigit(next) != 0;
           }) != part.end();
}

std::string scattered_signature(Unit unit) { return fmt::format("{}\nscattered", name_of(unit)); }

std::string store_signature(const Rule& rule, Unit unit) {
    return fmt::format("{}\n{} is still filling", name_of(unit), rule.keeper);
}

// Empty for a finding that is named by its code.
std::string fixed_signature(const Finding& finding) {
    if (finding.as<Scattered>() != nullptr) return scattered_signature(finding.unit);
    if (const auto* drift = finding.as<Drift>(); drift != nullptr && finding.sites.empty())
        return fmt::format("unexplained {} {}", name_of(drift->kind), name_of(drift->unit));
    const Rule* rule = finding.rule();
    return rule != nullptr && rule->is_bounded() ? store_signature(*rule, finding.unit) : "";
}

std::string function_signature(const Site& site, Unit unit) {
    const Frame* frame = blamed_frame(site.frames);
    if (frame == nullptr) return fmt::format("{}\nuntraced", name_of(unit));
    const bool is_offset = !frame->module.empty() && frame->function.starts_with(frame->module + '+');
    const std::string_view file = frame->kind == FrameKind::python ? base_name(frame->file) : frame->module;
    return fmt::format("{}\n{}\n{}", name_of(unit), file, is_offset ? "" : frame->function);
}

// The Python function that the line calls, which keeps an id from passing to another line of the same
// function.
std::string callee_of(const Site& site) {
    const Frame* frame = blamed_frame(site.frames);
    if (frame == nullptr || frame == site.frames.data()) return "";
    return std::prev(frame)->kind == FrameKind::python ? std::prev(frame)->function : "";
}

double small_rate(Unit unit) { return Limits{}.overall.at(unit) * share_of_a_small_line; }

double largest_line(const Finding& finding) {
    double largest = 0;
    for (const CodeLine& line : finding.lines) largest = std::max(largest, line.bytes_per_unit);
    return largest;
}

// 0 for all lines that are not small, and more for each fivefold smaller.
double smallness(double rate, Unit unit) {
    return rate >= small_rate(unit)
               ? 0
               : 1 + std::floor(std::log(small_rate(unit) / std::max(rate, 1.0)) / std::log(5));
}

// Release 1 named a finding by its holder if it had one. `by_holder` false gives its ids for a run that found
// none.
std::vector<std::string> former_ids(std::span<const Finding> findings, bool by_holder) {
    std::vector<std::string> ids;
    for (const Finding& finding : findings) {
        const bool is_by_line = fixed_signature(finding).empty() && !(by_holder && finding.holder.is_named());
        const std::string signature = is_by_line ? function_signature(finding.sites.front(), finding.unit) +
                                                       callee_of(finding.sites.front())
                                                 : signature_of(finding);
        std::uint32_t ordinal = 0;
        while (std::ranges::count(ids, id_for(signature, ordinal)) > 0) ++ordinal;
        ids.push_back(id_for(signature, ordinal));
    }
    return ids;
}

// One line may feed several holders. Its id goes to the first of them by size and name.
void assign_current_ids(std::span<Finding> findings) {
    std::multimap<std::pair<double, std::string>, Finding*> in_order;
    for (Finding& finding : findings)
        in_order.insert({{smallness(finding.worst_rate(), finding.unit), signature_of(finding)}, &finding});
    std::map<std::string, std::uint32_t> uses;
    for (const auto& [order, finding] : in_order) {
        const std::string& id = finding->lines.empty() ? finding->former_id : finding->lines.front().id();
        const std::uint32_t earlier = uses[id]++;
        finding->id = earlier == 0 ? id : id_for(id, earlier);
    }
}

}  // namespace

std::string holder_signature(std::span<const std::string> labels) {
    std::string signature;
    for (const std::string& part : labels) {
        const bool is_name =
            !has_numbered_child(part) && std::all_of(part.begin(), part.end(), [](unsigned char letter) {
                return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
            });
        std::copy_if(part.begin(), part.end(), std::back_inserter(signature),
                     [&](unsigned char letter) { return is_name || std::isdigit(letter) == 0; });
        signature += '\n';
    }
    return signature;
}

std::string signature_of(const Finding& finding) {
    if (std::string fixed = fixed_signature(finding); !fixed.empty()) return fixed;
    const auto* drift = finding.as<Drift>();
    const std::string_view kind = drift != nullptr ? name_of(drift->kind) : "";
    if (!finding.holder.is_named())
        return function_signature(finding.sites.front(), finding.unit).append(kind);
    return fmt::format("{}\n{}", name_of(finding.unit),
                       holder_signature(step_labels(without_keys(finding.holder.path))));
}

std::string line_of(const Finding& finding) {
    const Frame* frame = finding.sites.empty() ? nullptr : blamed_frame(finding.sites.front().frames);
    if (frame == nullptr || finding.as<Scattered>() != nullptr) return "";
    return fmt::format("{} {:010} {}", base_name(frame->file), frame->line, frame->function);
}

std::string id_for(std::string_view signature, std::uint32_t ordinal) {
    return fmt::format(
        "{:08x}",
        format::crc32({reinterpret_cast<const std::uint8_t*>(signature.data()), signature.size()}, ordinal));
}

bool is_fixed_id(std::string_view id, Unit unit) {
    const auto is_its_store = [&](const Rule& rule) {
        return rule.is_bounded() && id == id_for(store_signature(rule, unit));
    };
    return id == id_for(scattered_signature(unit)) || std::ranges::any_of(rules(), is_its_store);
}

void identify_lines(std::span<Finding> findings) {
    // All findings together give a line its callee and its size, however its sites are spread over them.
    struct Line {
        Unit unit{};
        std::uint32_t fingerprint = 0;
        double rate = 0;
        std::map<std::string, double> callees;
        std::map<Finding*, double> parts;
    };
    std::map<std::pair<std::string, std::uint32_t>, Line> lines;
    for (Finding& finding : findings) {
        if (!fixed_signature(finding).empty()) continue;
        for (const Site& site : finding.sites) {
            const Frame* frame = blamed_frame(site.frames);
            const double rate =
                site.bytes_per_unit * finding.worst_rate() / std::max(finding.bytes_per_unit, 1e-9);
            Line& line = lines[{function_signature(site, finding.unit), frame != nullptr ? frame->line : 0}];
            line.unit = finding.unit;
            if (frame != nullptr) line.fingerprint = frame->fingerprint;
            line.rate += rate;
            line.callees[callee_of(site)] += rate;
            line.parts[&finding] += rate;
        }
    }
    std::map<std::tuple<double, std::string, std::uint32_t>, const Line*> in_order;
    for (const auto& [place, line] : lines)
        in_order[{smallness(line.rate, line.unit), place.first, place.second}] = &line;
    std::map<std::string, std::uint32_t> ordinals;
    const auto next_id = [&](const std::string& signature) {
        return id_for(signature, ordinals[signature]++);
    };
    for (const auto& [order, line] : in_order) {
        const auto& [size, function, number] = order;
        const auto callee =
            std::ranges::max_element(line->callees, {}, [](const auto& entry) { return entry.second; });
        CodeLine code{fmt::format("line\n{}\n{}", function, callee->first), number};
        code.id_by_order = next_id(code.function);
        if (line->fingerprint != 0)
            code.id_by_names = next_id(fmt::format("names\n{}\n{}", function, line->fingerprint));
        for (const auto& [finding, rate] : line->parts)
            finding->lines.emplace_back(code).bytes_per_unit = rate;
    }
    for (Finding& finding : findings) {
        std::ranges::stable_sort(finding.lines, {}, &CodeLine::function);
        const double least = share_of_a_main_line * largest_line(finding);
        const auto main = std::ranges::find_if(
            finding.lines, [&](const CodeLine& line) { return line.bytes_per_unit >= least; });
        if (main != finding.lines.end()) std::iter_swap(finding.lines.begin(), main);
    }
}

void assign_ids(std::vector<Finding>& findings) {
    std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
        return std::tuple(finding.worst_rate() < small_rate(finding.unit), line_of(finding));
    });
    const std::vector<std::string> former = former_ids(findings, true);
    const std::vector<std::string> without_holders = former_ids(findings, false);
    for (std::size_t i = 0; i < findings.size(); ++i) findings[i].former_id = former[i];
    identify_lines(findings);
    assign_current_ids(findings);

    // No finding answers to an id that is another's.
    std::set<std::string> taken(former.begin(), former.end());
    for (const Finding& finding : findings) taken.insert(finding.id);
    for (std::size_t i = 0; i < findings.size(); ++i) {
        std::vector<std::string>& others = findings[i].other_ids;
        others.push_back(without_holders[i]);
        for (const HolderPath& path : findings[i].holder.other_paths)
            others.push_back(id_for(fmt::format("{}\n{}", name_of(findings[i].unit),
                                                holder_signature(step_labels(without_keys(path))))));
        for (const CodeLine& line : findings[i].lines) {
            if (line.bytes_per_unit >= share_of_a_former_main_line * largest_line(findings[i]))
                others.insert(others.end(), {line.id(), line.id_by_order});
        }
        std::erase_if(others, [&](const std::string& id) { return taken.contains(id); });
    }
}

}  // namespace stepleak::analyzer
