#include "findings/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "findings/losers.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_findings = 24;  // Of one process. Those over the limit are never folded.
constexpr std::size_t max_resolved_sites = 64;
constexpr std::size_t max_shown_sites = 16;
constexpr std::size_t max_curve_points = 128;

DomainRates rates_of(const Process& process, const Cause& cause, std::span<const Growth> growths) {
    DomainRates rates;
    for (const std::size_t index : cause.growths)
        rates[process.site(growths[index].site)->pool.domain] += growths[index].lost_per_unit();
    return rates;
}

void add_causes_by_line(const Subject& subject, std::span<const Growth> growths, std::vector<Draft>& causes) {
    std::vector<bool> is_explained(growths.size());
    for (const Cause& cause : causes) {
        for (const std::size_t index : cause.growths) is_explained.at(index) = true;
    }
    std::map<std::pair<Unit, std::string>, Draft> by_line;
    for (std::size_t index = 0; index < growths.size(); ++index) {
        if (is_explained[index]) continue;
        const std::string place = place_of(subject, subject.process.site(growths[index].site)->stack);
        by_line[{growths[index].unit, place}].growths.push_back(index);
    }
    for (auto& entry : by_line) causes.push_back(std::move(entry.second));
}

// The smallest causes of each unit become one, so that their sum is still held against the limit.
void fold_small_causes(const Subject& subject, std::span<const Growth> growths, std::vector<Draft>& causes) {
    const Limits& limits = subject.limits;
    const auto unit_of = [&](const Cause& cause) { return growths[cause.growths.front()].unit; };
    const auto weight = [&](const Cause& cause) {
        return rate_of(cause, growths) / limits.smallest_reported(unit_of(cause));
    };
    std::stable_sort(causes.begin(), causes.end(),
                     [&](const Cause& a, const Cause& b) { return weight(a) > weight(b); });
    std::vector<Draft> kept;
    std::map<Unit, Draft> folded;
    for (Draft& cause : causes) {
        const bool is_over_limit = rate_of(cause, growths) > limits.overall.at(unit_of(cause)) ||
                                   limits.load(rates_of(subject.process, cause, growths), unit_of(cause)) > 1;
        if (weight(cause) >= 1 && (kept.size() < max_findings || is_over_limit)) {
            kept.push_back(std::move(cause));
            continue;
        }
        auto& rest = folded[unit_of(cause)].growths;
        rest.insert(rest.end(), cause.growths.begin(), cause.growths.end());
    }
    for (auto& [unit, rest] : folded) {
        rest.topic = Scattered{};
        if (weight(rest) >= 1) kept.push_back(std::move(rest));
    }
    causes = std::move(kept);
}

// Beside a leak of its own size, pinned space comes and goes from run to run, and the remedy is the same. So
// a rate includes it only where it is most of the loss.
void set_minor_pinning_aside(const Process& process, std::span<Growth> growths, Draft& cause) {
    constexpr double least_times_live = 2;
    for (const std::size_t index : cause.growths)
        cause.pinned[process.site(growths[index].site)->pool.resource] += growths[index].pinned_per_unit;
    double pinned = 0;
    for (const auto& [resource, rate] : cause.pinned) pinned += rate;
    if (pinned > least_times_live * (rate_of(cause, growths) - pinned)) return cause.pinned.clear();
    for (const std::size_t index : cause.growths) growths[index].pinned_per_unit = 0;
}

// What a library's thread allocates for an object belongs to the line that got that object.
void credit_to_caller(const Subject& subject, SiteId object, std::vector<Frame>& frames) {
    const SiteHistory* site = subject.process.site(object);
    if (site == nullptr || !only_started_thread(frames)) return;
    std::vector<Frame> caller = subject.symbolizer.frames(subject.process, site->stack);
    if (only_started_thread(caller) || std::ranges::none_of(caller, &Frame::user)) return;
    const auto joint = std::ranges::find(frames, FrameKind::started_by, &Frame::kind);
    frames.erase(joint, frames.end());
    frames.push_back(joint_frame(FrameKind::waited_for_by));
    frames.insert(frames.end(), std::ranges::find(caller, FrameKind::python, &Frame::kind), caller.end());
}

std::vector<Site> make_sites(const Subject& subject, std::span<const Growth> growths, const Cause& cause) {
    const std::ptrdiff_t pinned = cause.first_is_cause ? 1 : 0;
    std::vector<std::size_t> order = cause.growths;
    std::stable_sort(order.begin() + pinned, order.end(), [&](std::size_t a, std::size_t b) {
        return growths[a].lost_per_unit() > growths[b].lost_per_unit();
    });
    order.resize(std::min(order.size(), max_resolved_sites));

    std::vector<Site> sites;
    std::map<std::pair<Pool, std::string>, std::size_t> positions;
    for (const std::size_t index : order) {
        const SiteHistory& history = *subject.process.site(growths[index].site);
        std::vector<Frame> frames = subject.symbolizer.frames(subject.process, history.stack);
        credit_to_caller(subject, cause.object_site, frames);
        const auto [entry, is_new] =
            positions.try_emplace({history.pool, displayed_stack(frames)}, sites.size());
        if (is_new)
            sites.push_back({history.pool.domain, history.pool.resource.device, 0, 0, std::move(frames)});
        sites[entry->second].bytes_per_unit += growths[index].lost_per_unit();
        sites[entry->second].blocks_per_unit += growths[index].blocks_per_unit;
    }
    std::stable_sort(sites.begin() + pinned, sites.end(),
                     [](const Site& a, const Site& b) { return a.bytes_per_unit > b.bytes_per_unit; });
    return sites;
}

// Where the native block was allocated that points to what is kept.
std::optional<Frame> maker_of(const Subject& subject, SiteId owner) {
    const SiteHistory* history = subject.process.site(owner);
    if (history == nullptr) return std::nullopt;
    const std::vector<Frame> frames = subject.symbolizer.frames(subject.process, history->stack);
    const auto caller = std::find_if(frames.begin(), frames.end(), [](const Frame& frame) {
        return !frame.function.starts_with("std::") && !frame.function.starts_with("operator new");
    });
    return caller != frames.end() ? std::optional(*caller) : std::nullopt;
}

bool starts_threads(const Process& process, const Growth& growth) {
    const SiteHistory& site = *process.site(growth.site);
    const Live live = site.at(growth.last);
    return site.pool.holds(Contents::mappings) && live.blocks > 0 && live.bytes % format::thread_bytes == 0 &&
           live.bytes / format::thread_bytes == live.blocks;
}

// Native keepers that the stacks give away, though no path names them.
void name_native_keeper(const Subject& subject, const Growth& largest, Finding& finding) {
    const auto find_rule = [&](Sign sign, std::span<const Site> sites) -> const Rule* {
        for (const Rule& rule : rules()) {
            const auto is_under = [&](const ObjectGrowth& object) {
                return object.type.starts_with(rule.under);
            };
            if (!rule.under.empty() && std::ranges::none_of(finding.objects, is_under)) continue;
            const auto matches = [&](const Site& site) { return occurs_in(rule, site.frames); };
            if (rule.sign == sign && std::ranges::any_of(sites, matches)) return &rule;
        }
        return nullptr;
    };
    if (const Rule* rule = find_rule(Sign::in_first_stack, std::span(finding.sites).first(1))) {
        finding.topic = rule;
    } else if (starts_threads(subject.process, largest)) {
        finding.topic = rule_for(Sign::threads);
        finding.holder = keeper_in(*finding.rule());
    } else if (finding.holder.kind == HolderKind::lost) {
        finding.holder.remedy_rule = find_rule(Sign::in_lost_stack, finding.sites);
    } else if (finding.holder.kind == HolderKind::native && finding.holder.remedy_rule == nullptr) {
        finding.holder.remedy_rule = find_rule(Sign::in_any_stack, finding.sites);
    }
}

// What seems lost and is freed in the end was waiting in a native queue. JAX runs ahead of its threads, and
// lets 32 calls wait. Other libraries promise no such bound.
void bound_if_drained(const Subject& subject, const Growth& growth, Finding& finding) {
    constexpr double longest_queue = 36;
    if (!subject.process.info.versions.contains("jax")) return;
    const SiteHistory& site = *subject.process.site(growth.site);
    const auto gained = static_cast<double>(site.at(growth.last).blocks - site.at(growth.first).blocks);
    const auto left = static_cast<double>(site.changes.back().live.blocks - site.at(growth.first).blocks);
    if (finding.holder.kind != HolderKind::lost || finding.unit != Unit::step || gained <= 0 ||
        gained > longest_queue || left > gained / 4)
        return;
    const double steps = finding.to - finding.from;
    const double all_steps = steps * longest_queue / gained;
    finding.end =
        End{End::Kind::container, longest_queue, finding.bytes_per_unit * all_steps, all_steps - steps};
}

Finding make_finding(const Subject& subject, std::span<const Growth> growths, Draft cause) {
    Finding finding;
    Sites histories;
    const Growth* largest = &growths[cause.growths.front()];
    for (const std::size_t index : cause.growths) {
        const Growth& growth = growths[index];
        histories.push_back(subject.process.site(growth.site));
        if (growth.lost_per_unit() > largest->lost_per_unit()) largest = &growth;
        finding.pinned_per_unit += growth.pinned_per_unit;
        finding.is_mostly_pinned |= growth.pinned_per_unit > 0;
        finding.by_resource[histories.back()->pool.resource] += growth.lost_per_unit();
    }
    for (const auto& [resource, rate] : cause.pinned) {
        finding.pinned_per_unit += rate;
        finding.by_resource[resource] += rate;
    }
    finding.unit = largest->unit;
    finding.bytes_per_unit = rate_of(cause, growths);
    finding.from = subject.timeline.position(subject.process, finding.unit, largest->first);
    finding.to = subject.timeline.position(subject.process, finding.unit, largest->last);
    finding.shares = {
        {0, finding.bytes_per_unit, rates_of(subject.process, cause, growths), finding.by_resource}};
    finding.sites = make_sites(subject, growths, cause);
    finding.site_count =
        finding.sites.size() + histories.size() - std::min(histories.size(), max_resolved_sites);
    finding.sites.resize(std::min(finding.sites.size(), max_shown_sites));
    finding.objects = std::move(cause.objects);
    finding.holder = std::move(cause.holder);
    finding.holder.pointer_in = maker_of(subject, cause.owner_site);
    if (finding.holder.kind == HolderKind::lost)
        finding.holder.loser = find_loser(subject, histories, finding.holder.path);
    if (finding.holder.loser) note_if_birthplace(*finding.holder.loser, finding.sites.front());
    finding.topic = cause.kept ? *cause.kept : cause.topic;
    if (finding.holder.kind != HolderKind::python && finding.rule() == nullptr &&
        finding.as<Scattered>() == nullptr && finding.as<Recompilation>() == nullptr)
        name_native_keeper(subject, *largest, finding);
    bound_if_drained(subject, *largest, finding);
    finding.curve = thin_curve(subject.scales.sampler(finding.unit)->sum(histories));
    if (!subject.scales.suffices(finding.unit)) finding.excuse = Excuse{Excuse::Kind::too_few_steps};
    return finding;
}

}  // namespace

double rate_of(const Cause& cause, std::span<const Growth> growths) {
    double rate = 0;
    for (const std::size_t index : cause.growths) rate += growths[index].lost_per_unit();
    return rate;
}

Holder keeper_in(const Rule& rule) {
    return {.kind = HolderKind::native,
            .path = {{PathStep::Kind::object, std::string(rule.keeper)}},
            .rule = &rule};
}

std::vector<Finding> make_findings(const Subject& subject, std::vector<Growth> growths,
                                   std::vector<Draft> causes) {
    std::erase_if(causes, [](const Cause& cause) { return cause.growths.empty(); });
    add_causes_by_line(subject, growths, causes);
    for (Draft& cause : causes) set_minor_pinning_aside(subject.process, growths, cause);
    fold_small_causes(subject, growths, causes);
    std::vector<Finding> findings;
    findings.reserve(causes.size());
    for (Draft& cause : causes) findings.push_back(make_finding(subject, growths, std::move(cause)));
    return findings;
}

std::string place_of(const Subject& subject, StackId stack) {
    const Process& process = subject.process;
    const FrameId line = subject.lines.line(stack);
    if (line != 0 && process.frames.at(line).kind == FrameKind::python) {
        const RawFrame& frame = process.frames.at(line);
        const std::string_view file = process.string(frame.file);
        const auto cell = process.info.cells.find(file);
        return fmt::format(
            "{}:{}",
            cell != process.info.cells.end() ? cell->second.front() : short_file_name(process.info, file),
            frame.line);
    }
    // Only symbols tell the user's native code from the templates that are compiled into it.
    const std::vector<Frame> frames = subject.symbolizer.frames(process, stack);
    const Frame* frame = blamed_frame(frames);
    return frame == nullptr ? "" : label_of(*frame);
}

Curve thin_curve(const Series& series) {
    const double from = series.front().position;
    const double span = series.back().position - from;
    const bool is_short = span == std::floor(span) && span < max_curve_points;
    const std::size_t points = is_short ? static_cast<std::size_t>(span) + 1 : max_curve_points;
    Curve curve;
    auto sample = series.begin();
    for (std::size_t point = 0; point < points; ++point) {
        const double position =
            from + span * static_cast<double>(point) / std::max(static_cast<double>(points - 1), 1.0);
        while (std::next(sample) != series.end() && std::next(sample)->position <= position + 1e-9) ++sample;
        curve.push_back({position, sample->bytes});
    }
    return curve;
}

}  // namespace stepleak::analyzer
