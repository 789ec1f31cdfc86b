#include "dump/usage.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>

#include "base/memory_limit.hpp"
#include "base/symbols.hpp"
#include "base/text.hpp"
#include "dump/dump.hpp"

namespace stepleak::shim {
namespace {

using format::Gauge;

// struct mallinfo2, which glibc has had since 2.33.
struct HeapStatistics {
    std::array<std::size_t, 8> others;
    std::size_t free_bytes;
    std::size_t trimmable_bytes;
};

constexpr std::int64_t not_measured = -1;

struct SlowGauge {
    Gauge gauge;
    std::atomic<std::int64_t> value{not_measured};
};

using ReadHeapStatistics = HeapStatistics (*)();
constinit std::int64_t earlier_children_ms = 0;
constinit std::int64_t next_own_ms = 0;
constinit ReadHeapStatistics heap_statistics = nullptr;
constinit SlowGauge private_bytes{Gauge::private_bytes}, shared_bytes{Gauge::shared_bytes},
    heap_slack{Gauge::heap_slack_bytes}, descriptors{Gauge::descriptors},
    memory_limit{Gauge::memory_limit_bytes};

std::int64_t field_of(std::string_view text, std::string_view label) {
    return number_after(text, label).value_or(not_measured);
}

std::int64_t sum_of(std::string_view text, std::string_view one, std::string_view other) {
    const std::int64_t first = field_of(text, one);
    return first != not_measured ? first + std::max<std::int64_t>(field_of(text, other), 0) : not_measured;
}

std::int64_t count_descriptors(std::span<char> buffer) {
    const long folder =
        system_call(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return not_measured;
    std::int64_t count = -4;  // Two dots, the folder itself and the dump.
    for (long size = 0; (size = system_call(SYS_getdents64, folder, buffer.data(), buffer.size())) > 0;) {
        for (long at = 0; at < size; ++count) at += reinterpret_cast<const dirent64*>(&buffer[at])->d_reclen;
    }
    system_call(SYS_close, folder);
    return std::max<std::int64_t>(count, 0);
}

std::int64_t processor_milliseconds(int whose) {
    rusage usage{};
    system_call(SYS_getrusage, whose, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

// A forked child must not inherit these, as it does other properties.
void write_milliseconds(const Locked& locked, std::string_view key, std::int64_t milliseconds) {
    Text<24> number;
    Scoped<Payload> payload;
    write_record(locked, format::Record::property, payload.text(key).text((number << milliseconds).view()));
}

// A process that is killed leaves its time to within a quarter.
void update_processor_time(const Locked& locked) {
    const std::int64_t own_ms = processor_milliseconds(RUSAGE_SELF);
    if (own_ms < next_own_ms) return;
    next_own_ms = own_ms + own_ms / 4 + 50;
    write_milliseconds(locked, "cpu_ms", own_ms);
}

void add_gauge(Payload& payload, Gauge gauge, std::int64_t value) {
    if (value >= 0) payload.number(gauge).number(0).number(value);
}

}  // namespace

void measure_slow_gauges(const Inside& /*inside*/) {
    alignas(8) std::array<char, 2048> buffer{};
    const std::string_view rollup = read_file("/proc/self/smaps_rollup", buffer);
    private_bytes.value = sum_of(rollup, "Private_Dirty:", "Private_Clean:");
    shared_bytes.value = sum_of(rollup, "Shared_Dirty:", "Shared_Clean:");
    descriptors.value = count_descriptors(buffer);
    if (heap_statistics != nullptr)
        heap_slack.value = static_cast<std::int64_t>(heap_statistics().free_bytes);
    static constinit std::atomic<bool> knows_limit{false};
    if (knows_limit.exchange(true)) return;
    if (const std::optional limit = find_memory_limit(buffer)) memory_limit.value = limit->bytes;
}

void write_usage(const Locked& locked, std::uint32_t snapshot,
                 std::optional<std::int64_t> python_slack_bytes) {
    static constinit std::array<char, 4096> buffer{};
    Scoped<Payload> payload;
    payload.number(snapshot);
    const std::string_view status = read_file("/proc/self/status", buffer);
    add_gauge(payload, Gauge::resident_bytes, field_of(status, "VmRSS:"));
    add_gauge(payload, Gauge::threads, field_of(status, "Threads:"));
    add_gauge(payload, Gauge::shim_bytes, static_cast<std::int64_t>(mapped_bytes()));
    add_gauge(payload, Gauge::python_slack_bytes, python_slack_bytes.value_or(not_measured));
    for (SlowGauge* slow : {&private_bytes, &shared_bytes, &heap_slack, &descriptors, &memory_limit}) {
        add_gauge(payload, slow->gauge, slow->value.exchange(not_measured));
    }
    write_record(locked, format::Record::usage, payload);
    update_processor_time(locked);
}

// The children's time survives exec.
void start_processor_times() {
    earlier_children_ms = processor_milliseconds(RUSAGE_CHILDREN);
    next_own_ms = 0;
}

bool has_waited_for_children() { return processor_milliseconds(RUSAGE_CHILDREN) > earlier_children_ms; }

void write_processor_times(const Locked& locked) {
    write_milliseconds(locked, "cpu_ms", processor_milliseconds(RUSAGE_SELF));
    write_milliseconds(locked, "children_cpu_ms",
                       processor_milliseconds(RUSAGE_CHILDREN) - earlier_children_ms);
}

void find_heap_statistics() {
    heap_statistics = reinterpret_cast<ReadHeapStatistics>(find_global_symbol("mallinfo2"));
}

}  // namespace stepleak::shim
