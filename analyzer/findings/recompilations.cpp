#include "findings/recompilations.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace stepleak::analyzer {
namespace {

// What a stack has to do with a compiler.
struct Visit {
    bool is_in_compiler = false;
    bool is_on_other_thread = false;
    std::set<FrameId> lines;    // The user's.
    FrameId caller = 0;         // The line that had it compile.
    std::string_view function;  // The one that it traces.
};

Visit look_at(const Subject& subject, const Rule& rule, StackId stack) {
    const Process& process = subject.process;
    std::vector<StackId> nodes;
    for (; stack != 0; stack = process.stacks.at(stack).outer) nodes.push_back(stack);
    std::ranges::reverse(nodes);
    Visit visit;
    bool is_traced = false;
    for (const StackId node : nodes) {
        const RawFrame& frame = process.frames.at(process.stacks.at(node).frame);
        if (frame.kind == FrameKind::started_by) visit.is_on_other_thread = true;
        if (frame.kind != FrameKind::python) continue;
        const std::string_view file = process.string(frame.file);
        const bool is_users = is_user_file(process.info, file);
        if (is_users) visit.lines.insert(subject.lines.line(node));
        if (is_users && !is_traced && !visit.is_in_compiler) visit.caller = subject.lines.line(node);
        // AutoGraph rewrites the user's function into a file of its own.
        if (is_traced && visit.function.empty() && (is_users || (is_generated_file(file) && file[0] != '<')))
            visit.function = process.string(frame.function);
        is_traced |= file.ends_with(rule.under);
        visit.is_in_compiler |= std::ranges::any_of(
            rule.patterns, [&](std::string_view one) { return !one.empty() && file.ends_with(one); });
    }
    if (visit.function.starts_with(rule.unless)) visit.function.remove_prefix(rule.unless.size());
    return visit;
}

class Gatherer {
public:
    Gatherer(const Subject& subject, const Rule& rule, std::span<const Growth> growths)
        : subject_(subject), rule_(rule), growths_(growths) {
        for (const Growth& growth : growths)
            visits_.push_back(look_at(subject, rule, subject.process.site(growth.site)->stack));
    }

    void gather(std::vector<Draft>& causes) const {
        // With a new model in each trial, compiling is a part of what the model costs.
        std::map<std::pair<Unit, FrameId>, double> compiling;
        std::vector<double> signs(growths_.size(), 1);
        for (const Draft& cause : causes) {
            for (const std::size_t i : cause.growths) signs[i] = is_users(cause) ? -1 : 1;
        }
        for (std::size_t i = 0; i < growths_.size(); ++i) {
            if (visits_[i].is_in_compiler && !visits_[i].is_on_other_thread &&
                growths_[i].unit != Unit::trial)
                compiling[{growths_[i].unit, visits_[i].caller}] += signs[i] * growths_[i].bytes_per_unit;
        }
        for (const auto& [place, rate] : compiling) {
            if (place.second != 0 && rate >= subject_.limits.smallest_reported(place.first))
                gather_at(place.first, place.second, causes);
        }
    }

private:
    // The job may keep the function's results, or whole models with their functions. That is another cause.
    static bool is_users(const Cause& cause) { return cause.holder.handle.reach == Handle::Reach::own; }

    [[nodiscard]] bool belongs(const Draft& cause, const std::set<std::size_t>& members) const {
        const auto is_member = [&](std::size_t i) { return members.contains(i); };
        if (std::holds_alternative<Recompilation>(cause.topic)) return false;
        return !is_users(cause) && std::ranges::any_of(cause.growths, is_member);
    }

    void gather_at(Unit unit, FrameId line, std::vector<Draft>& causes) const {
        std::set<std::size_t> members;
        for (std::size_t i = 0; i < growths_.size(); ++i) {
            if (growths_[i].unit == unit && visits_[i].lines.contains(line)) members.insert(i);
        }
        const auto first_own = std::stable_partition(
            causes.begin(), causes.end(), [&](const Draft& one) { return !belongs(one, members); });
        const std::span own(first_own, causes.end());
        for (const Draft& other : std::span(causes.begin(), first_own)) {
            for (const std::size_t i : other.growths) members.erase(i);
        }
        for (const Draft& part : own) members.insert(part.growths.begin(), part.growths.end());
        const auto largest = std::ranges::max_element(own, {}, [&](const Draft& one) {
            return std::pair(one.holder.kind == HolderKind::python, rate_of(one, growths_));
        });
        Draft whole = largest != own.end() ? *largest : Draft{};
        causes.erase(first_own, causes.end());

        // The line that calls the function leads, and not one that started the compiler's threads.
        whole.growths.assign(members.begin(), members.end());
        std::ranges::stable_sort(whole.growths, std::greater{}, [&](std::size_t i) {
            const StackId stack = subject_.process.site(growths_[i].site)->stack;
            return std::pair(subject_.lines.line(stack) == line && !visits_[i].is_on_other_thread,
                             growths_[i].bytes_per_unit);
        });
        whole.first_is_cause = true;
        whole.kept.reset();
        whole.holder.capacity.reset();
        whole.holder.other_paths.clear();
        const auto traced =
            std::ranges::find_if(whole.growths, [&](std::size_t i) { return !visits_[i].function.empty(); });
        const Growth& first = growths_[whole.growths.front()];
        const auto rises = std::ranges::count_if(
            subject_.process.site(first.site)->changes,
            [&](const Change& one) { return one.snapshot > first.first && one.snapshot <= first.last; });
        const double units = subject_.timeline.position(subject_.process, unit, first.last) -
                             subject_.timeline.position(subject_.process, unit, first.first);
        whole.topic =
            Recompilation{&rule_, std::string(traced != whole.growths.end() ? visits_[*traced].function : ""),
                          unit == Unit::step && static_cast<double>(rises) >= units * 0.8};
        causes.push_back(std::move(whole));
    }

    const Subject& subject_;
    const Rule& rule_;
    std::span<const Growth> growths_;
    std::vector<Visit> visits_;
};

}  // namespace

void gather_recompilations(const Subject& subject, std::span<const Growth> growths,
                           std::vector<Draft>& causes) {
    for (const Rule* rule : rules_for(Sign::compiler)) {
        const std::string package(rule->under.substr(0, rule->under.find('/')));
        if (subject.process.info.versions.contains(package)) Gatherer(subject, *rule, growths).gather(causes);
    }
}

}  // namespace stepleak::analyzer
