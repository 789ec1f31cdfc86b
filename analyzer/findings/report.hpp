// The result of an analysis, as plain data. It holds no sentence: the output makes those.
// All text in it comes from the job and is untrusted.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "account/accounts.hpp"
#include "findings/limits.hpp"
#include "holders/holder.hpp"
#include "run/run.hpp"

namespace stepleak::analyzer {

struct CurvePoint {
    double position = 0;  // In steps, trials or seconds.
    double bytes = 0;
};
using Curve = std::vector<CurvePoint>;

// One process's part in a finding.
struct Share {
    std::size_t process = 0;  // A position in Report::processes.
    double bytes_per_unit = 0;
    DomainRates by_domain{};
    std::map<Resource, double> by_resource{};  // Bytes, or counts.
};

// Why a finding is shown but cannot gate.
struct Excuse {
    enum class Kind : std::uint8_t {
        suppressed,
        in_baseline,
        bounded_store,
        bound_fits,
        short_lived_process,
        too_few_steps
    };

    Kind kind{};
    remark::SuppressionName suppression{};
    double baseline_rate = 0;
    bool is_count = false;  // The baseline's rate is.

    [[nodiscard]] bool is_bound() const {
        return kind == Kind::bounded_store || kind == Kind::bound_fits || kind == Kind::short_lived_process;
    }
};

// Why and where a finding will stop growing, in one process.
struct End {
    enum class Kind : std::uint8_t { container, optimizer_state, garbage, touched_block, repeating_keys };

    Kind kind{};
    double items = 0;  // 0 where they are not counted.
    double bytes = 0;
    double units_left = 0;  // At the present rate.
};

constexpr std::string_view name_of(End::Kind kind) {
    constexpr std::array<std::string_view, 5> names = {"container", "optimizer_state", "garbage",
                                                       "touched_block", "repeating_keys"};
    return names.at(static_cast<std::size_t>(kind));
}

enum class Mechanism : std::uint8_t { retained, fragmentation, copy_on_write, cache, unexplained };

constexpr std::string_view name_of(Mechanism mechanism) {
    constexpr std::array<std::string_view, 5> names = {"retained", "fragmentation", "copy_on_write", "cache",
                                                       "unexplained"};
    return names.at(static_cast<std::size_t>(mechanism));
}

// The part of the run in which a finding grows.
enum class Phase : std::uint8_t { whole_run, trial, evaluation };

// All growth too small for a finding of its own. It gates only as part of a sum.
struct Scattered {};

// NCCL's, with the bytes of one.
struct Communicators {
    double per_unit = 0;
    double device = 0;
    double pinned = 0;
    double mapped = 0;
    double heap = 0;
};

// A library compiles or traces a function again and again, and keeps the results.
struct Recompilation {
    const Rule* rule = nullptr;
    std::string function;  // Empty if it is not the user's.
    bool is_at_each_step = false;
};

// A peak over the user's ceiling.
struct Breach {
    double bytes = 0;
    double ceiling = 0;
};

// What a finding is about. With nothing more known, it is the blocks of its sites. A breach has no sites, and
// a drift may have none.
using Topic =
    std::variant<std::monostate, Kept, const Rule*, Communicators, Recompilation, Scattered, Drift, Breach>;

// A line of code that allocates for a finding. See ids.hpp.
struct CodeLine {
    std::string function;  // With its file, and the function that the line calls.
    std::uint32_t number = 0;
    double bytes_per_unit = 0;  // In the finding's worst process.
    std::string id_by_order{};
    std::string id_by_names{};  // Empty without a fingerprint.

    [[nodiscard]] const std::string& id() const { return id_by_names.empty() ? id_by_order : id_by_names; }
};

using Versions = std::map<std::string, std::string>;

struct Finding {
    std::string id;
    std::string former_id;  // The one that release 1 gives it, which baselines and suppressions hold.
    std::vector<std::string> other_ids;  // Those that it has had in runs that found other holders, or none.
    std::vector<CodeLine> lines;         // The main one first.

    bool gating = false;
    std::optional<Excuse> excuse;
    bool suppression_lapsed = false;  // Its suppression has expired or is over budget.

    Topic topic;
    Unit unit = Unit::step;
    double bytes_per_unit = 0;
    double pinned_per_unit = 0;                                     // The free space that it pins,
    bool is_mostly_pinned = false;                                  // which is then a part of its rate.
    std::map<Resource, double> by_resource;                         // All that each loses.
    Resource resource;                                              // The one that would run out first,
    double seconds_left = std::numeric_limits<double>::infinity();  // and when.
    bool is_fast = false;  // It is under the limit, but fills that resource within hours.
    std::optional<End> end;
    Phase phase = Phase::whole_run;
    double from = 0;  // The stretch in which it grows, in units.
    double to = 0;
    std::vector<Domain> domains;  // Largest first.
    std::vector<int> ranks;
    std::vector<Share> shares;
    std::vector<Site> sites;  // The cause first, then by size. The smallest are left out.
    std::size_t site_count = 0;
    std::vector<ObjectGrowth> objects;
    Holder holder;
    std::shared_ptr<const Versions> versions = std::make_shared<Versions>();  // Of the job's packages.
    Curve curve;  // Live bytes in the process with the largest share.

    // Null if it is about something else.
    template <typename Alternative>
    [[nodiscard]] const Alternative* as() const {
        return std::get_if<Alternative>(&topic);
    }

    // The rule that it is about, or null.
    [[nodiscard]] const Rule* rule() const {
        return as<const Rule*>() != nullptr ? *as<const Rule*>() : nullptr;
    }

    [[nodiscard]] bool answers_to(std::string_view name) const {
        return name == id || name == former_id || std::ranges::count(other_ids, name) > 0;
    }

    // Of its first resource if that is counted, and else of any that is.
    [[nodiscard]] double count_per_unit() const { return count_in(by_resource); }

    [[nodiscard]] double count_in(const std::map<Resource, double>& rates) const {
        if (resource.is_counted()) return rates.contains(resource) ? rates.at(resource) : 0;
        const auto counted =
            std::ranges::find_if(rates, [](const auto& entry) { return entry.first.is_counted(); });
        return counted != rates.end() ? counted->second : 0;
    }

    [[nodiscard]] Mechanism mechanism() const;
    [[nodiscard]] double live_per_unit() const {
        return bytes_per_unit - (is_mostly_pinned ? pinned_per_unit : 0);
    }

    [[nodiscard]] bool is_one_buffer() const {
        return site_count == 1 && sites.front().blocks_per_unit * (to - from) < 1.5;
    }

    // Limits hold for each process.
    [[nodiscard]] double worst_rate() const {
        return shares.empty() ? 0
                              : std::ranges::max_element(shares, {}, &Share::bytes_per_unit)->bytes_per_unit;
    }
};

struct ProcessSummary {
    std::string host;
    std::uint32_t pid = 0;
    std::optional<int> rank;
    Role role = Role::main;
    ProcessName name;
    std::string command;
    std::uint64_t steps = 0;
    std::uint64_t trials = 0;
    double seconds = 0;
    std::uint64_t start_ns = 0;  // On its host's monotonic clock.
    std::map<Unit, double> seconds_per;
    Boundaries boundaries;
    Damage damage;
    bool has_ended = false;
    bool complete = false;
    bool exact = false;
    std::int64_t peak_bytes = 0;  // The highest total of any snapshot.

    // The smallest growth that it could have shown, for each unit with enough points for a verdict.
    std::map<Unit, double> sensitivity;

    // Live bytes by domain, in at most a few hundred points.
    Unit curve_unit = Unit::second;
    std::map<Domain, Curve> curves;
    std::vector<double> trial_starts;  // In curve_unit.

    Accounts accounts;
};

// Of the processes that ran on one host at once.
struct JobAccount : Account {
    std::string host;
};

// Memory that grew after the start and then stopped.
struct Plateau {
    std::string where;
    double bytes = 0;
    Unit unit = Unit::step;
    double until = 0;
};

enum class Verdict : std::uint8_t { clean, leak, inconclusive };

constexpr std::string_view name_of(Verdict verdict) {
    constexpr std::array<std::string_view, 3> names = {"clean", "leak", "inconclusive"};
    return names.at(static_cast<std::size_t>(verdict));
}

// What someone needs who was not there.
struct Provenance {
    std::uint64_t wall_clock_ns = 0;
    std::vector<std::string> command;
    std::string python;
    std::shared_ptr<const Versions> versions = std::make_shared<Versions>();
};

struct Report {
    std::string dump;  // As the user wrote it.
    Verdict verdict = Verdict::inconclusive;
    Provenance provenance;
    Limits limits;
    std::vector<ProcessSummary> processes;  // In the order of the dump's members.
    std::vector<Finding> findings;          // Most important first.
    std::vector<JobAccount> accounts;
    std::vector<Plateau> levelled_off;
    std::map<Unit, double> sensitivity;  // The worst among the main processes.
    Remarks gaps;                        // Why the run cannot be called clean.
    Remarks warnings;                    // What makes the report less detailed.
    Remarks notes;
    Remarks unused_suppressions;
};

}  // namespace stepleak::analyzer
