#include "policy/recorder.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "base/options.hpp"
#include "dump/dump.hpp"
#include "dump/snapshot.hpp"
#include "dump/usage.hpp"
#include "hooks/cuda/cuda.hpp"
#include "ledger/current_site.hpp"
#include "ledger/host.hpp"
#include "policy/suspicion.hpp"
#include "python/frames.hpp"
#include "python/interpreter.hpp"
#include "python/pools.hpp"

namespace stepleak::shim {
namespace {

// What the default mode's tables are steered towards.
// Set-up and compilation, which have only ticks, must leave room for the loop's own sites.
constexpr std::size_t site_allowance_in_steps = 144 << 10;
constexpr std::size_t site_allowance_in_ticks = 48 << 10;
constexpr std::size_t block_allowance = 192 << 10;
constexpr std::size_t fewest_new_sites = 512;

// Modules load in bursts, whose allocations are many, deep and of no interest.
constexpr int imports_in_a_burst = 8;
constexpr Nanoseconds quiet_after_imports = 500 * millisecond;
constexpr Nanoseconds longest_import = 10 * second;

constinit Suspicion suspicion;

// Where the job itself called, at numbers that grow by at most a quarter: 1 to 8, 10, 12, 14, 16, 20 and so
// on.
bool counts_spares(Boundary boundary, std::uint64_t number) {
    const bool is_called = boundary == Boundary::step || boundary == Boundary::construction ||
                           boundary == Boundary::explicit_trial || boundary == Boundary::mark;
    return is_called && number >> std::countr_zero(number) < 8 && holds_gil();
}

std::int64_t all_bytes(const Locked& locked) {
    std::int64_t bytes = 0;
    for (const PoolTotal& total : sites(locked).totals()) bytes += total.bytes;
    return bytes;
}

}  // namespace

void Recorder::start(const Locked& locked, format::Origin origin) {
    *this = {};
    suspicion.release();
    reset_snapshot_buffer();
    started_at_ = last_import_at_ = monotonic_time();
    starting_up_ = python_minor_version() != 0;
    if (origin == format::Origin::fork) last_import_at_ -= quiet_after_imports / 2;
    choose_coverage(locked, Boundary::request);
    schedule_tick(false, started_at_);
}

std::uint32_t Recorder::take_snapshot(const Locked& locked, const Occasion& occasion) {
    if (has_exited_) return 0;
    const Boundary boundary = occasion.boundary;
    has_exited_ = boundary == Boundary::exit;

    settle_untraced_heap(locked);
    std::optional<std::int64_t> python_slack;
    if (has_python_arenas()) {
        census_budget_.run_if(!is_routine(boundary) || options().exact, [&] {
            const PoolCensus census = count_python_pools(locked);
            settle_untraced_python(locked, census.live);
            python_slack = census.slack_bytes;
        });
    }
    const bool is_epoch = ends_epoch(occasion);
    if (is_epoch) end_epoch(locked, boundary, monotonic_time());

    const std::uint32_t sequence = write_snapshot(locked, occasion, ++count_of(occasion), callers.coverage());
    write_device_usage(locked, sequence);
    usage_budget_.run_if(!is_routine(boundary), [&] {
        write_usage(locked, sequence, python_slack);
        if (!starting_up_ || !is_routine(boundary)) write_peaks(locked, !is_routine(boundary));
    });
    if (counts_spares(boundary, count_of(occasion))) write_python_spares(locked, sequence);
    flush_dump(locked);

    choose_coverage(locked, boundary);
    if (is_epoch || boundary == Boundary::time) schedule_tick(boundary == Boundary::step, monotonic_time());
    return sequence;
}

// Once a job marks its own steps, steps of other kinds no longer count.
bool Recorder::ends_epoch(const Occasion& occasion) {
    if (occasion.boundary != Boundary::step) return occasion.boundary == Boundary::time && !starting_up_;
    const bool is_declared = step_kinds[occasion.step_kind].role == format::StepRole::declared;
    has_declared_steps_ |= is_declared;
    return is_declared || !has_declared_steps_;
}

void Recorder::end_epoch(const Locked& locked, Boundary boundary, Nanoseconds now) {
    const SiteTable& table = sites(locked);
    if (boundary == Boundary::step && !std::exchange(has_stepped_, true)) {
        audits_ = {};
        audits_.request(AuditSchedule::first_steps);
        graphs_.note_first_step();
    }
    callers.start_epoch(table.snapshots() + 2, audits_.is_searching());
    auditing_ = audits_.end_epoch(level_of_muted_callers(locked));

    // Until the first step, growth is imports and set-up as long as modules keep loading.
    if (python_minor_version() == 0 || (!has_stepped_ && recent_imports_ > imports_in_a_burst)) return;
    suspicion.count_epoch();
    for (const SiteId site : table.changed()) {
        if (table[site].stack != StackId::none) suspicion.observe(site, table[site].live);
    }
    if (graphs_.is_due_after_epoch(suspicion.growth(), boundary == Boundary::step, options().exact, now)) {
        graph_is_due_ = true;
    }
}

void Recorder::choose_coverage(const Locked& locked, Boundary boundary) {
    const Nanoseconds now = monotonic_time();
    // One module can take long to load. Yet a job may also do all its work inside an import.
    const bool imports_are_over =
        now - last_import_at_ >
        (boundary == Boundary::time && is_importing(locked) ? longest_import : quiet_after_imports);
    if (boundary == Boundary::time ? imports_are_over : boundary != Boundary::request) starting_up_ = false;
    if (boundary != Boundary::time || imports_are_over) recent_imports_ = 0;

    Coverage coverage = auditing_ ? Coverage::all : Coverage::selective;
    if (starting_up_ || recent_imports_ > imports_in_a_burst) coverage = Coverage::none;
    if (options().exact) coverage = Coverage::all;
    callers.set_coverage(has_exited_ ? Coverage::none : coverage);

    const std::size_t allowance =
        boundary == Boundary::time ? site_allowance_in_ticks : site_allowance_in_steps;
    const std::size_t sites_left = allowance - std::min(sites(locked).key_count(), allowance);
    allow_new_sites(locked, std::max(sites_left / 4, fewest_new_sites));
    callers.set_pressure(std::min<unsigned>(2 * (host_blocks.size(locked) / block_allowance), 8));
}

// Ticks are frequent at first, so that a short life has enough of them, and keep out of a step of the
// usual length.
void Recorder::schedule_tick(bool is_step, Nanoseconds now) {
    Nanoseconds gap = std::clamp((now - started_at_) / 16, 20 * millisecond, second);
    if (is_step) {
        gap = std::max(gap, 4 * (now - (last_step_at_ != 0 ? last_step_at_ : started_at_)));
        last_step_at_ = now;
    }
    next_tick_ = has_exited_ ? INT64_MAX : now + std::min(gap, 300 * second);
}

void Recorder::note_trial(const Locked& locked) {
    audits_.request(2);
    if (python_minor_version() != 0 && graphs_.is_due_in_trial(all_bytes(locked), monotonic_time())) {
        graph_is_due_ = true;
    }
}

bool Recorder::takes_graph_at_exit(bool is_asked_for) const {
    return (is_asked_for && graphs_.can_afford(monotonic_time())) ||
           graphs_.is_due_at_exit(suspicion.growth());
}

void Recorder::note_import(const Locked& /*locked*/) {
    if (++recent_imports_ <= imports_in_a_burst && !starting_up_) return;
    last_import_at_ = monotonic_time();
    if (!options().exact) callers.set_coverage(Coverage::none);
}

void Recorder::note_graph(const Locked& /*locked*/, Nanoseconds start, Nanoseconds end) {
    graphs_.note_graph(start, end);
    suspicion.note_graph();
    // The pause is no part of the job's step.
    if (last_step_at_ != 0) last_step_at_ += end - start;
    if (!has_exited_) next_tick_ += end - start;
}

}  // namespace stepleak::shim
