// The pages that a forked child copies from its parent. A copy does not raise the child's resident memory, so
// its page faults say when to ask the kernel, which is slow.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/budget.hpp"
#include "base/fixed_text.hpp"
#include "base/system.hpp"
#include "ledger/host.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

constexpr std::int64_t fewest_faults = 384;
constexpr std::int64_t least_copied = 128 << 10;  // Between two readings. Less is the end of the copying.
constexpr std::int64_t least_copied_for_census = 2 << 20;
constexpr std::size_t bytes_per_sample = 8 << 10;
constexpr std::size_t fewest_samples = 16;
constexpr std::size_t most_samples = 512;

struct InheritedBlock {
    Address start = 0;
    std::size_t size = 0;
    SiteId site{};            // The parent's.
    std::int64_t copied = 0;  // At the last census.
    std::int64_t recent = 0;  // Its gains, each halved at every census.
};

// The largest. A container of many objects has one, and it has a site in any mode.
constinit std::array<InheritedBlock, 64> inherited_blocks{};

// Guarded by the lock.
struct State {
    TimeBudget budget{2 * second, 20};
    bool is_forked = false;
    std::int64_t faults = 0;  // At the last reading, as is the next.
    std::int64_t inherited = -1;
    bool is_copying = true;
    std::int64_t copied = 0;
    std::int64_t next_census = least_copied_for_census;
};

constinit State state;

std::int64_t count_faults() {
    rusage usage{};
    system_call(SYS_getrusage, RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

// The anonymous memory that is still shared with another process. Negative if the kernel does not say.
std::int64_t read_inherited_bytes() {
    static constinit std::array<char, 2048> buffer{};
    const std::string_view rollup = read_file("/proc/self/smaps_rollup", buffer);
    if (rollup.empty()) return -1;
    const auto figure = [&](std::string_view label) { return number_after(rollup, label).value_or(0); };
    // Private pages of shared memory and of mapped files are dirty too.
    const std::int64_t not_anonymous =
        std::max(figure("Pss_Shmem:"), figure("Pss_Dirty:") - figure("Pss_Anon:"));
    const std::int64_t own = std::max<std::int64_t>(figure("Private_Dirty:") - not_anonymous, 0);
    return std::max<std::int64_t>(figure("Anonymous:") - own, 0);
}

enum class Page : std::uint8_t { absent, shared, own };

Page page_at(long pagemap, Address address) {
    constexpr std::uint64_t is_exclusive = std::uint64_t{1} << 56;
    constexpr std::uint64_t is_of_file = std::uint64_t{1} << 61;
    constexpr std::uint64_t is_present = std::uint64_t{1} << 63;
    std::uint64_t entry = 0;
    system_call(SYS_pread64, pagemap, &entry, sizeof entry, address / page_size() * sizeof entry);
    if ((entry & is_present) == 0) return Page::absent;
    return (entry & (is_exclusive | is_of_file)) == is_exclusive ? Page::own : Page::shared;
}

// Estimates the bytes of a block that lie on copied pages, with those of the objects that its words point to:
// reading an object writes to its reference count. It looks at the same words each time.
std::int64_t copied_through(long pagemap, const InheritedBlock& block) {
    constexpr std::size_t usual_object_size = 64;
    const std::size_t words = block.size / word_size;
    const std::size_t samples = std::clamp(block.size / bytes_per_sample, fewest_samples, most_samples);
    std::size_t bytes = 0;
    for (std::size_t sample = 0; sample < samples; ++sample) {
        const Address place = block.start + mix(block.start, sample) % words * word_size;
        const Page page = page_at(pagemap, place);
        // To read an absent page would map it.
        Address target = 0;
        if (page == Page::absent || !copy_checked(&target, place, sizeof target)) continue;
        if (page == Page::own) bytes += word_size;
        if (target != 0 && target % (2 * word_size) == 0 && page_at(pagemap, target) == Page::own)
            bytes += usual_object_size;
    }
    return static_cast<std::int64_t>(bytes * (words / samples));
}

// Any worker soon copies the pages of the interpreter's own tables. So the copies are shared out by what each
// block has gained of late.
void write_copies(const Locked& locked) {
    const long pagemap = system_call(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0) return;
    Scoped<Map<std::int64_t>> by_site;
    double all = 0;
    for (InheritedBlock& block : inherited_blocks) {
        const std::int64_t before =
            std::exchange(block.copied, block.size != 0 ? copied_through(pagemap, block) : 0);
        block.recent = block.recent / 2 + std::max<std::int64_t>(block.copied - before, 0);
        if (block.recent == 0) continue;
        all += static_cast<double>(block.recent);
        if (std::int64_t* sum = by_site.find_or_add(static_cast<std::uint64_t>(block.site)))
            *sum += block.recent;
    }
    system_call(SYS_close, pagemap);
    Scoped<Payload> record;
    by_site.for_each([&](std::uint64_t site, std::int64_t gain) {
        const double bytes = static_cast<double>(state.copied) * static_cast<double>(gain) / all;
        record.number(site).signed_number(static_cast<std::int64_t>(bytes)).signed_number(0);
    });
    write_record(locked, format::Record::copied, record);
}

void read_copies(const Locked& locked, std::uint32_t sequence, std::int64_t faults) {
    const std::int64_t inherited = read_inherited_bytes();
    state.is_forked = inherited >= 0;
    const std::int64_t copied = state.inherited < 0 ? 0 : state.inherited - inherited;
    state.is_copying = state.inherited < 0 || copied >= least_copied;
    state.faults = faults;
    state.inherited = inherited;
    state.copied += copied;
    set_gauge(format::Gauge::inherited_bytes, inherited);
    write_usage(locked, sequence);
    if (state.copied < state.next_census) return;
    state.next_census = state.copied + std::max(least_copied_for_census, state.copied / 3);
    write_copies(locked);
}

void describe(const Locked& locked, std::uint32_t sequence, Boundary boundary, std::uint64_t number) {
    if (!state.is_forked || boundary == Boundary::exit) return;
    const std::int64_t faults = count_faults();
    // Where the faults are of another kind, the readings become rare at once.
    const bool is_turn = state.is_copying ? is_on_ladder(number, 8) : faults >= 2 * state.faults;
    const bool is_due =
        (is_turn && faults >= state.faults + fewest_faults) || (state.inherited < 0 && number > 1);
    if (!is_due || !state.budget.allows(monotonic_time())) return;
    const Nanoseconds start = thread_time();
    read_copies(locked, sequence, faults);
    state.budget.spend(thread_time() - start);
}

}  // namespace

void note_inherited_blocks(const Locked& locked, bool are_tables_whole) {
    state = {.is_forked = true};
    inherited_blocks = {};
    if (!are_tables_whole) return;
    InheritedBlock* smallest = inherited_blocks.data();
    host_blocks.for_each(locked, [&smallest](Address address, const Block& block) {
        if (block.size < large_block_size || block.size <= smallest->size) return;
        *smallest = {address, block.size, block.site};
        smallest = std::ranges::min_element(inherited_blocks, {}, &InheritedBlock::size);
    });
}

std::int64_t untouched_in_inherited_blocks(const Locked& /*locked*/) {
    std::size_t bytes = 0;
    for (const InheritedBlock& block : inherited_blocks) bytes += bytes_not_resident(block.start, block.size);
    return static_cast<std::int64_t>(bytes);
}

constinit const Source copy_source{.describe = describe};

}  // namespace stepleak::shim
