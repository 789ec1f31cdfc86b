// The numbers that decide what counts as growth, each with its reason. docs/verdict.md has the rules.
// A *rise* is a step up of a series' floor, a *pause* lies between two rises, and a *stretch* is the part of
// a run that is tested for growth. An *excursion* is a time above the floor, and the *swing* is the highest.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/quantity.hpp"

namespace stepleak::analyzer::thresholds {

// Rises

inline constexpr std::size_t min_rises = 3;   // Fewer are one-off jumps, as is a size that occurs less often.
inline constexpr double max_jump_factor = 2;  // A one-off jump counts as this many of the largest usual rise.
inline constexpr std::size_t many_rises = 6;  // Fewer may have lined up by chance.
// Sizes vary all the time in healthy jobs, so growth without new blocks needs more evidence.
inline constexpr std::size_t min_rises_without_blocks = 8;
// Sites that each grow once, such as a few copies of the weights, line up by chance in a sum.
inline constexpr std::size_t min_rises_of_a_line = 5;
inline constexpr std::size_t min_rises_of_a_pool = 8;
// Rises below this share of the gain are added up, so that tiny ones cannot prolong growth that has ended.
inline constexpr double min_rise_share = 1.0 / 128;

// The shape of a stretch. Its *bend* is its largest distance from a straight line, as a share of its gain.

inline constexpr double max_pause_share = 0.55;    // Of the stretch. A longer pause separates two jumps.
inline constexpr double max_pause_deviations = 5;  // Random pauses seldom exceed their mean by more.
// A cache that fills ever more slowly bends more, or has more of its gain in the first half.
inline constexpr double max_bend = 0.3;
inline constexpr double max_early_gain = 0.625;
// A few rises are believed only if they are even and span much of the run.
inline constexpr double max_bend_of_few = 0.15;
inline constexpr double min_run_share_of_few = 0.4;
inline constexpr double bend_tolerance = 0.05;  // A longer stretch that bends this little more is preferred.
inline constexpr double start_spacing = 0.125;  // Of the rest of the run, between the starts that are tried.

// A thread that reads ahead takes its blocks at uneven steps. Equal ones of this size need not be even.
inline constexpr double min_huge_block = 16 << 20;
inline constexpr double huge_block_tolerance = 1.1;  // As a factor.

// The end of a cache's filling looks steady, so a stretch after faster growth must be straighter and longer.
inline constexpr double warm_up_share = 0.1;       // Of the run. Fast growth is normal there.
inline constexpr double min_earlier_share = 0.05;  // Of the run. A shorter part gives no rate to compare.
inline constexpr double max_slowdown = 2;          // A steady leak's rate varies by less.
inline constexpr double max_bend_after_slowdown = max_bend_of_few / 2;
inline constexpr double max_early_gain_after_slowdown = 0.54;
inline constexpr double min_run_share_after_slowdown = 0.25;

// Lengths, which depend on the unit. Trials are few and alike, and snapshots by time are far apart.

// A shorter stretch is a burst at the end of the run. Short runs need half their length, up to a limit.
constexpr double min_stretch(Unit unit, double run) {
    if (unit == Unit::trial) return std::clamp(run / 2, 2.0, 5.0);
    if (unit == Unit::second) return std::max(std::min(run / 2, 5.0), std::min(run / 4, 60.0));
    return std::max(std::min(run / 2, 20.0), std::min(run / 20, 100.0));
}

// How much longer than its usual pauses a leak may rest at the end of the run, as its timing varies.
constexpr double extra_rest(Unit unit, double stretch, double usual_pause) {
    if (unit == Unit::trial) return 0;
    if (unit == Unit::second) return std::max(stretch / 10, usual_pause / 4);
    return std::max({2.0, std::min(stretch / 20, 20.0), usual_pause / 4});
}

// What is freed in this last part of a run is the job's clean-up, and does not excuse the growth before it.
constexpr double cleanup_length(Unit unit, double run) {
    return unit == Unit::trial ? 1 : std::max(run / (unit == Unit::second ? 10 : 50), 1.0);
}

// Excursions

// The next one may be this many times as high or as long as those seen, so less proves nothing.
inline constexpr double excursion_margin = 2;
inline constexpr double min_gain_over_swing = 4;  // New maxima of random sizes seldom add up to more.
inline constexpr double hidden_heights = 2.5;     // A leak shows once it has outgrown one by this factor.
// A child that lives through less of the job is an excursion itself: its memory is freed when it ends.
inline constexpr double min_life_share = 0.55;

// Blocks and bytes

// A few huge blocks must not set the rate: the gain counts up to this many times that of the slower half.
inline constexpr double max_gain_over_slower_half = 4;
inline constexpr double main_share = 0.5;  // A cause with this share of a change accounts for it.

// A buffer that is reallocated when full. Containers grow by a factor of 1.125 to 4.
inline constexpr double max_buffer_factor = 4.5;
inline constexpr double fill_rate_tolerance = 1.6;  // As a factor: short pauses are rounded to whole steps.
// With only three rises, the factor must be large, and nearly the same for all sizes and pauses.
inline constexpr double min_buffer_factor_of_few = 1.4;
inline constexpr double size_factor_tolerance = 1.03;
inline constexpr double pause_factor_tolerance = 1.2;

// Steps or trials

inline constexpr std::size_t min_steps_shown = 6;  // Fewer show nothing, not even as a hint.
inline constexpr double set_up_steps = 2;          // They build a trial's gradients and optimizer state.
// Growth is per step if enough of it comes after those steps, and clearly more often than once in a trial.
inline constexpr double min_gain_share_in_steps = 0.3;
inline constexpr double min_rises_per_trial = 1.5;

// Transfers between sites

inline constexpr std::size_t samples_per_quarter = 15;      // Their median ignores a decline's excursions.
inline constexpr double min_loss_per_quarter = 1.0 / 12;    // Of a decline: a quarter of an even part of it.
inline constexpr std::size_t max_changes_of_rare_site = 8;  // So few show no trend, and are tested as a sum.
inline constexpr double rate_error = 0.25;    // Two estimates of one rate may differ by this share.
inline constexpr double decline_error = 0.1;  // A decline is measured to a step or two, in as few as 20.
inline constexpr double min_net_growth_share = 0.05;  // Of the decline. Less may be rounding of block sizes.
inline constexpr double sampling_error = 0.1;  // Of a pool's growth. It shows as growth of the untraced site.

// Sleeps of the hooks

inline constexpr std::int64_t min_gain_asleep = 16 << 10;  // Less does not wake them.
inline constexpr double min_share_of_gain_asleep = 0.1;    // A site that gains less later is not its cause.
// A sleep ends at about twice the step of its start. A large heap is counted a little later.
inline constexpr double max_sleep_factor = 2.5;

// Notes, and growth with no site

inline constexpr double levelled_off_share = 0.99;  // Of the gain. Late small rises do not move the moment.
inline constexpr double latest_plateau = 0.95;      // Of the run. What rose until later has not levelled off.
// Less is usual in any job, and not worth a line of the report.
inline constexpr double min_plateau_bytes = 256 << 10;
inline constexpr std::int64_t min_bytes_after_steps = 4 << 20;
// Python's spare objects are counted over a slightly different stretch than the trend. A difference within
// rate_error and under this share of the limit comes from that.
inline constexpr double spares_error_of_limit = 1.0 / 16;
// Pages, arenas and device memory come in chunks. A smaller gain over a whole run is their noise.
inline constexpr double min_drift_bytes = 8 << 20;
// The driver loads each kernel at its first launch, and new shapes bring new kernels for a long time.
inline constexpr double min_device_drift_bytes = 32 << 20;
inline constexpr double min_drift_count = 6;
// The system's totals also rise whenever a step takes a new path. Fewer such rises line up by chance.
inline constexpr std::size_t min_rises_of_a_total = 6;
// Blocks take more than their size, so growth that sites explain leaves up to this share of itself over.
inline constexpr double overhead_share = 0.25;
inline constexpr double overhead_per_block = 16;
// Growing sites that pin this share of an allocator's new free space have caused all of it: the survey sees
// only the nearest neighbour of a free chunk.
inline constexpr double min_pinned_share = 0.25;
// Free space that nothing new pins is left by blocks that came and went, so it seldom passes this many times
// the most that was ever live.
inline constexpr double max_free_over_peak = 2;

// Caches whose keys repeat. Their gain falls in proportion to what they hold.

inline constexpr std::size_t stretches_of_a_cache = 12;
// The fall, in its standard errors. A store that is known to be a cache needs less evidence.
inline constexpr double min_fall_of_known_cache = 2;
inline constexpr double min_fall_of_cache = 4.5;
inline constexpr double min_late_slowdown =
    1.15;                                       // A warm-up with a steady leak behind it stops slowing down.
inline constexpr double max_extrapolation = 8;  // Times what it holds.

// Parts of a run

// An evaluation may well collect its results. Below this, that is not worth a verdict.
inline constexpr double min_gain_of_evaluation = 4 << 20;
inline constexpr std::size_t max_trials_judged_alone = 3;  // Those that gain the most.
// Growth in fewer of the last steps is usual: a job averages its last weights, or keeps its last outputs.
inline constexpr std::ptrdiff_t min_late_rises = 10;
inline constexpr double min_collected_pile = 32 << 20;

// Growth under the limit gates if it fills the machine within a night, and has been seen to gain enough for
// the account to confirm it.
inline constexpr double max_seconds_to_fill = 8 * 3600;

}  // namespace stepleak::analyzer::thresholds
