#include "account/resource_peaks.hpp"

#include <algorithm>
#include <tuple>

#include "account/books.hpp"
#include "account/peaks.hpp"
#include "records/fields.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double error_of_the_kernel = 0.02;  // It counts pages on each core, and sums them now and then.

double own_part(Parts parts) { return sum_of(parts) - parts[Part::stepleak] - parts[Part::others]; }

using Waters = std::map<Pool, HighWater>;

// A survey's parts, perhaps with a peak on top.
struct Moment {
    SnapshotIndex survey = 0;
    Parts parts;
};

class PeakFinder {
public:
    PeakFinder(const ProcessUsage& usage, const Books& books, PeakOf what) : usage_(usage), books_(books) {
        for (const SnapshotIndex survey : books.surveys) {
            Parts parts = books.parts_at(survey);
            parts[Part::free] += parts[Part::pinned];
            parts.erase(Part::pinned);
            surveys_.push_back({survey, std::move(parts)});
        }
        if (what == PeakOf::need && !books.resource.is_counted()) drop_free_space();
        for (const Moment& moment : surveys_) consider(moment);
    }

    // Each step reaches about the same peak of arrays again, on top of whatever else has grown by then.
    void raise(Waters waters) {
        const std::vector live =
            live_bytes(usage_.process, [&](const SiteHistory& site) { return waters.contains(site.pool); });
        HighWater peak{0, waters.begin()->second.snapshot, false, {}};
        for (const auto& [pool, water] : waters) add_saturating(peak.bytes, water.bytes);
        const bool is_of_arrays = waters.size() == 1 && waters.begin()->first.holds(Contents::arrays);
        const bool recurs = is_of_arrays && !usage_.timeline.steps.empty();
        const SnapshotIndex first = books_.survey_at(peak.snapshot);
        bool is_highest = false;
        for (Moment moment : surveys_) {
            if (moment.survey < first) continue;
            const auto gain =
                static_cast<double>(std::max<std::int64_t>(peak.bytes - live[moment.survey], 0));
            const double reused = std::clamp(moment.parts[Part::free], 0.0, gain);
            const bool is_at_work =
                recurs && peak.snapshot >= usage_.first_at_work() && moment.survey <= usage_.last_at_work();
            if (moment.survey != first && !is_at_work && (!is_of_arrays || reused < gain)) continue;
            moment.parts[Part::live] += gain;
            moment.parts[Part::free] -= reused;
            moment.parts[Part::untouched] -=
                std::min(beyond_the_kernels_peak(moment, peak.snapshot), gain - reused);
            is_highest |= consider(moment);
        }
        if (is_highest) raised_ = std::move(waters);
    }

    [[nodiscard]] ResourcePeak describe() const {
        const Process& process = usage_.process;
        ResourcePeak peak{books_.resource, sum_of(best_.parts), books_.limit,
                          raised_.empty() ? best_.survey : raised_.begin()->second.snapshot};
        peak.steps_before =
            static_cast<std::uint64_t>(usage_.timeline.position(process, Unit::step, peak.snapshot));
        peak.doubt_of_remainder = books_.resource.device ? 0 : most_free_;
        std::map<Pool, std::int64_t> pools;
        for (const SiteHistory& site : process.sites) {
            if (site.pool.resource != books_.resource || raised_.contains(site.pool)) continue;
            if (const Live live = site.at(best_.survey); live.bytes != 0) {
                peak.sites.emplace_back(&site, live);
                add_saturating(pools[site.pool], live.bytes);
            }
        }
        for (const auto& [pool, water] : raised_) {
            peak.sites.insert(peak.sites.end(), water.sites.begin(), water.sites.end());
            pools[pool] = water.bytes;
        }
        std::int64_t in_arrays = 0;
        for (const auto& [pool, bytes] : pools) {
            if (pool.holds(Contents::arrays)) add_saturating(in_arrays, bytes);
            if (!pool.holds(Contents::arrays)) peak.parts[pool.domain] = static_cast<double>(bytes);
        }
        if (in_arrays > 0) {
            peak.arrays = compose(process, peak.sites, in_arrays, peak.snapshot);
            for (const auto& [use, bytes] : peak.arrays->parts) peak.parts[use] = static_cast<double>(bytes);
            peak.parts[Use::workspaces] = static_cast<double>(peak.arrays->workspaces);
        }
        for (const auto& [part, amount] : best_.parts) {
            if (part != Part::live || books_.resource.is_counted()) peak.parts[part] = amount;
        }
        // Sites and gauges are not read at quite the same moment, and a forked child starts with its parent's
        // blocks.
        double rest = peak.total;
        for (const auto& [part, amount] : peak.parts) rest -= amount;
        peak.parts[books_.remainder] += rest;
        std::erase_if(peak.parts, [](const auto& entry) { return entry.second == 0; });
        return peak;
    }

private:
    // No survey has seen whether a passing block was ever written to. The kernel's mark has mapped files too.
    [[nodiscard]] double beyond_the_kernels_peak(const Moment& moment, SnapshotIndex before_peak) const {
        const std::span marks = usage_.gauges.readings(Gauge::most_resident_bytes);
        if (books_.resource != Resource{} || marks.empty() ||
            (marks.back().snapshot <= before_peak &&
             usage_.process.snapshots.at(marks.back().snapshot).boundary != Boundary::exit))
            return 0;
        const auto value = [&](Gauge gauge) {
            return static_cast<double>(usage_.value(gauge, {}, moment.survey));
        };
        return std::max(sum_of(moment.parts) - value(Gauge::unrecorded_bytes) +
                            value(Gauge::mapped_file_bytes) -
                            (1 + error_of_the_kernel) * static_cast<double>(marks.back().value),
                        0.0);
    }

    // Free space is not measured anew at each survey, so a passing remainder is free space too.
    void drop_free_space() {
        std::vector<double> remainders;
        for (Moment& moment : surveys_) {
            most_free_ = std::max(most_free_, moment.parts[Part::free]);
            moment.parts.erase(Part::free);
            if (moment.survey >= books_.survey_at(usage_.first_at_work()))
                remainders.push_back(moment.parts[books_.remainder]);
        }
        std::ranges::sort(remainders);
        for (Moment& moment : surveys_)
            moment.parts[books_.remainder] = remainders.at((remainders.size() - 1) / 2);
    }

    // The later of two equal ones wins.
    bool consider(const Moment& moment) {
        const bool wins = best_.parts.empty() || own_part(moment.parts) >= own_part(best_.parts);
        if (wins) best_ = moment;
        return wins;
    }

    const ProcessUsage& usage_;
    const Books& books_;
    std::vector<Moment> surveys_;
    Moment best_;
    Waters raised_;  // The pools that are at a peak in it.
    double most_free_ = 0;
};

}  // namespace

double ResourcePeak::of_the_job() const {
    const auto amount = [&](Part part) { return parts.contains(part) ? parts.at(part) : 0; };
    return total - amount(Part::stepleak) - amount(Part::others);
}

std::vector<ResourcePeak> find_resource_peaks(const ProcessUsage& usage, PeakOf what) {
    const std::map<Pool, HighWater> waters =
        high_waters_of_tensors(usage.process, high_waters(usage.process));
    std::vector<ResourcePeak> peaks;
    for (const Books& books : open_books(usage)) {
        PeakFinder finder(usage, books, what);
        for (const bool of_arrays : {false, true}) {
            for (const auto& water : waters) {
                if (water.first.resource == books.resource &&
                    water.first.holds(Contents::arrays) == of_arrays)
                    finder.raise({water});
            }
        }
        if (books.resource == Resource{} && !usage.process.host_peak.empty())
            finder.raise(joint_high_water(usage.process, books.survey_at(usage.process.before_host_peak)));
        if (ResourcePeak peak = finder.describe(); peak.of_the_job() > 0) peaks.push_back(std::move(peak));
    }
    std::ranges::stable_sort(peaks, std::greater{}, [](const ResourcePeak& peak) {
        return std::tuple(!peak.resource.is_counted(), peak.limit > 0 ? peak.of_the_job() / peak.limit : 0);
    });
    return peaks;
}

}  // namespace stepleak::analyzer
