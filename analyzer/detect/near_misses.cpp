#include "detect/near_misses.hpp"

#include <fmt/core.h>

#include <string>

#include "detect/search.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double min_plateau_bytes = 256 << 10;
constexpr std::int64_t min_bytes_after_steps = 4 << 20;

// What the sites keep gaining after the last step, as in an evaluation. One pass over a data set may well
// collect its results, so that is only worth a note.
std::int64_t gain_after_steps(const Subject& subject, const Sites& sites) {
    constexpr std::size_t least_rises = 3;
    if (subject.timeline.steps.empty() || subject.scales.suffices(Unit::second)) return 0;
    const SnapshotIndex last_step = subject.timeline.steps.back().snapshot;
    std::int64_t gain = 0;
    for (const SiteHistory* site : sites) {
        if (subject.lines.is_in_import(site->stack)) continue;
        const Live before = site->at(last_step);
        Live most = before;
        std::size_t rises = 0;
        for (const Change& change : site->changes) {
            if (change.snapshot <= last_step || change.live.blocks <= most.blocks) continue;
            most = change.live;
            ++rises;
        }
        if (rises < least_rises || most.blocks - before.blocks < static_cast<std::int64_t>(min_steps))
            continue;
        gain += most.bytes - before.bytes;
    }
    return gain;
}

// Empty if there is nothing to say.
std::string note_on(const Subject& subject, const Sites& sites, const Settling& settling) {
    const auto in_trial = subject.scales.within_last_trial(sites);
    if (in_trial && in_trial->bytes_per_unit > subject.limits.overall.at(Unit::step)) {
        return fmt::format(
            "grows by {} within a trial and is freed with it, so a longer trial needs more memory",
            rate_in_words(in_trial->bytes_per_unit, Unit::step));
    }
    if (const std::int64_t gain = gain_after_steps(subject, sites); gain >= min_bytes_after_steps) {
        return fmt::format(
            "piles up {} after the last step, too briefly to judge; call stepleak.step() in that loop",
            size_in_words(static_cast<double>(gain)));
    }
    if (settling.bytes < min_plateau_bytes) return "";
    // The search has dropped no other site that has a trend of its own.
    double transferred = 0;
    for (const SiteHistory* site : sites) {
        const auto reading = subject.scales.by_steps_or_trials({site});
        if (reading && reading->unit == Unit::step) transferred += reading->trend.bytes_per_unit;
    }
    if (transferred <= subject.limits.overall.at(Unit::step)) return "";
    return fmt::format(
        "grows by {} while other memory shrinks by as much; a run that outlasts the shrinking would tell",
        rate_in_words(transferred, Unit::step));
}

}  // namespace

void describe_near_misses(const Subject& subject, const std::vector<Growth>& growths,
                          Examination& examination) {
    const Unit unit = subject.scales.sampler(Unit::step) != nullptr ? Unit::step : Unit::second;
    const Sampler* sampler = subject.scales.sampler(unit);
    if (sampler == nullptr) return;
    for (const auto& [line, sites] : sites_at_rest(subject.process, growths, subject.lines)) {
        const Settling settling = find_settling(sampler->sum(sites));
        if (const std::string note = note_on(subject, sites, settling); !note.empty()) {
            examination.notes.push_back(place_of(subject, sites.front()->stack) + ' ' + note);
        } else if (settling.bytes >= min_plateau_bytes) {
            examination.plateaus.push_back(
                {place_of(subject, sites.front()->stack), settling.bytes, unit, settling.position});
        }
    }
}

}  // namespace stepleak::analyzer
