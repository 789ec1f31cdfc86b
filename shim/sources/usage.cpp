// The process as the kernel sees it, for the analyzer to compare with the sites.
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <utility>

#include "base/budget.hpp"
#include "base/fixed_text.hpp"
#include "base/system.hpp"
#include "dump/dump.hpp"
#include "ledger/new_blocks.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

using format::Gauge;

constexpr std::int64_t not_measured = -1;
constexpr std::int64_t least_rise = 1 << 20;

// The figures without a device that the next usage record carries, each plus 1.
constinit std::array<std::atomic<std::int64_t>, format::gauge_count> gauges{};

constinit TimeBudget slow_gauge_budget{20 * millisecond, 2000};
constexpr Pacing fresh_pacing({10 * millisecond, 2000});
constinit Pacing pacing = fresh_pacing;
constinit std::atomic<bool> is_measuring{false};
constinit std::uint32_t last_described = 0;
constinit std::uint32_t snapshot_of_rise = 0;
constinit std::int64_t bytes_at_rise = 0;
constinit std::int64_t recent_low = 0;
constinit std::int64_t earlier_children_ms = 0;
constinit std::int64_t earlier_own_ms = 0;
constinit std::int64_t earlier_peak = 0;
constinit std::int64_t next_own_ms = 0;

std::int64_t field_of(std::string_view text, std::string_view label) {
    return number_after(text, label).value_or(not_measured);
}

std::int64_t sum_of(std::string_view text, std::string_view one, std::string_view other) {
    const std::int64_t first = field_of(text, one);
    return first != not_measured ? first + std::max<std::int64_t>(field_of(text, other), 0) : not_measured;
}

// With the lock.
std::string_view read_status() {
    static constinit std::array<char, 4096> buffer{};
    return read_file("/proc/self/status", buffer);
}

std::int64_t processor_milliseconds(int whose) {
    rusage usage{};
    system_call(SYS_getrusage, whose, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

// A forked child must not inherit these, as it does other properties.
void write_number(const Locked& locked, std::string_view key, std::int64_t value) {
    Text<24> number;
    Scoped<Payload> payload;
    write_record(locked, format::Record::property, payload.text(key).text((number << value).view()));
}

// It is written again whenever it has grown by a quarter, so that a killed process leaves a recent figure.
void update_processor_time(const Locked& locked) {
    const std::int64_t own_ms = processor_milliseconds(RUSAGE_SELF) - earlier_own_ms;
    if (own_ms < next_own_ms) return;
    next_own_ms = own_ms + own_ms / 4 + 50;
    write_number(locked, "cpu_ms", own_ms);
}

void measure_slow_gauges() {
    std::array<char, 2048> buffer{};
    const std::string_view rollup = read_file("/proc/self/smaps_rollup", buffer);
    set_gauge(Gauge::private_bytes, sum_of(rollup, "Private_Dirty:", "Private_Clean:"));
    set_gauge(Gauge::shared_bytes, sum_of(rollup, "Shared_Dirty:", "Shared_Clean:"));
}

void measure(const Inside& /*inside*/, bool forced) {
    if (is_measuring.exchange(true)) return;
    slow_gauge_budget.run_if(forced, measure_slow_gauges);
    is_measuring = false;
}

// Growth that starts late in a fast loop would get too few readings for a trend.
void look_closer_if_rise_begins(const Locked& locked, std::uint32_t snapshot, std::int64_t bytes) {
    if (bytes < bytes_at_rise + least_rise) return;
    bytes_at_rise = bytes;
    if (snapshot - std::exchange(snapshot_of_rise, snapshot) < snapshot / 8) return;
    pacing.restart_ladder();
    look_closely_at_next_steps(locked);
}

// This takes far less time than a reading.
bool has_resident_risen() {
    std::array<char, 128> buffer{};
    std::string_view pages = read_file("/proc/self/statm", buffer);
    take_until(pages, " ");
    const auto bytes = static_cast<std::int64_t>(take_number(pages).value_or(0) * page_size());
    const bool has_risen = bytes >= recent_low + least_rise;
    recent_low = has_risen ? bytes : std::min(recent_low, bytes);
    return has_risen;
}

void describe(const Locked& locked, std::uint32_t snapshot, Boundary boundary, std::uint64_t /*number*/) {
    if (!is_routine(boundary)) return write_usage(locked, snapshot);
    if (has_resident_risen()) write_usage(locked, snapshot);
    pacing.run_if_due(boundary == Boundary::step, [&] { write_usage(locked, snapshot); });
}

void start() {
    pacing = fresh_pacing;
    is_measuring = false;
    earlier_children_ms = processor_milliseconds(RUSAGE_CHILDREN);  // It survives exec.
    earlier_own_ms = is_attached ? processor_milliseconds(RUSAGE_SELF) : 0;
    earlier_peak = is_attached ? field_of(read_status(), "VmHWM:") : 0;
    next_own_ms = 0;
    last_described = snapshot_of_rise = 0;
    bytes_at_rise = recent_low = 0;
}

// The children's time shows a job that was started without the shim.
void write_processor_times(const Locked& locked) {
    const std::int64_t children_ms = processor_milliseconds(RUSAGE_CHILDREN) - earlier_children_ms;
    write_number(locked, "cpu_ms", processor_milliseconds(RUSAGE_SELF) - earlier_own_ms);
    write_number(locked, "children_cpu_ms", children_ms);
    if (children_ms > 0) report_if_folder_is_closed(locked);
}

}  // namespace

void set_gauge(Gauge gauge, std::int64_t value) { gauges[static_cast<std::size_t>(gauge)] = value + 1; }

void write_usage(const Locked& locked, std::uint32_t snapshot) {
    if (std::exchange(last_described, snapshot) == snapshot) return;
    const std::string_view status = read_status();
    const std::int64_t resident = field_of(status, "VmRSS:");
    const std::int64_t anonymous = sum_of(status, "RssAnon:", "VmSwap:");
    const std::int64_t judged = anonymous != not_measured ? anonymous : resident;
    note_resident_bytes(locked, judged);
    look_closer_if_rise_begins(locked, snapshot, judged);
    set_gauge(Gauge::resident_bytes, resident);
    if (const std::int64_t peak = field_of(status, "VmHWM:"); peak > earlier_peak)
        set_gauge(Gauge::most_resident_bytes, peak);
    if (is_attached) set_gauge(Gauge::earlier_freed_bytes, earlier_bytes_freed);
    set_gauge(Gauge::anonymous_bytes, anonymous);
    set_gauge(Gauge::mapped_file_bytes, field_of(status, "RssFile:"));
    set_gauge(Gauge::threads, field_of(status, "Threads:"));
    set_gauge(Gauge::shim_bytes, static_cast<std::int64_t>(mapped_bytes()));
    Scoped<Payload> payload;
    payload.number(snapshot);
    for (std::size_t gauge = 0; gauge < gauges.size(); ++gauge) {
        const std::int64_t value = gauges[gauge].exchange(0) - 1;
        if (value >= 0) payload.number(gauge).number(0).number(value);
    }
    write_record(locked, format::Record::usage, payload);
    update_processor_time(locked);
}

constinit const Source usage_source{
    .start = start, .measure = measure, .describe = describe, .finish = write_processor_times};

}  // namespace stepleak::shim
