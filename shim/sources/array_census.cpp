// Says what the arrays of each site are for, after each step in which their pool has reached a new peak. The
// analyzer applies that to the sites that were live at the peak.
#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <utility>

#include "base/budget.hpp"
#include "cpython/objects.hpp"
#include "ledger/arrays.hpp"
#include "objects/graph.hpp"
#include "objects/memory.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

using format::tensor_role_count;
using format::TensorRole;

constexpr std::int64_t least_bytes = 1 << 20;
constexpr std::int64_t share_of_a_rise = 50;
constexpr int close_sketches = 4;  // Later ones wait until what outlasts a step has doubled.

// Guarded by the lock.
struct State {
    TimeBudget budget{500 * millisecond, 500};
    std::array<std::uint32_t, max_kinds> last_steps{};  // The sequence number of each kind's,
    std::uint32_t last_step = 0;                        // and of any.
    std::int64_t peaks_at_census = 0;
    std::int64_t lasting_for_sketch = least_bytes;
    int sketches = 0;
    // One step cannot tell what outlives it, so the next gets a census too. Its course is followed.
    StepKindId awaited = StepKindId::none;
};

constinit State state;
constinit std::atomic<bool> is_under_way = false;

struct SiteArrays {
    std::array<std::int64_t, tensor_role_count> by_role;
    std::int64_t largest_gradient;
    std::int64_t lasting;  // It has no role, and is older than this step.
};

struct Storage {
    TensorRole role;
    std::int64_t bytes;
};

class Census {
public:
    // Arrays are older than this step if they were born by `step_before`.
    Census(std::uint32_t step_before, bool is_last, Address models)
        : step_before_(step_before), is_last_(is_last) {
        const std::span parts = tuple_items(models);
        if (parts.size() != 3) return;
        note_roles(tuple_items(parts[0]));
        const std::span modules = tuple_items(parts[1]);
        const std::span names = tuple_items(parts[2]);
        for (std::size_t index = 0; index < std::min(modules.size(), names.size()); ++index)
            static_cast<void>(names_.set(modules[index], names[index]));
    }

    // Gives the bytes that outlast a step.
    std::int64_t write(const Locked& locked, std::uint32_t sequence) {
        sites_ = &sites(locked);
        for_each_block(
            locked, [](const LiveBlock& block, void* census) { static_cast<Census*>(census)->count(block); },
            this);
        std::int64_t elsewhere = 0;
        storages_.for_each([&](Address, const Storage& storage) { elsewhere += storage.bytes; });
        record_.number(sequence)
            .number(array_looks.first_in_module)
            .number(elsewhere)
            .number(by_site_.size());
        std::int64_t lasting = 0;
        by_site_.for_each([&](std::uint64_t site, const SiteArrays& arrays) {
            define_site(locked, static_cast<SiteId>(site));
            record_.number(site);
            for (const std::int64_t bytes : arrays.by_role) record_.number(bytes);
            record_.number(arrays.largest_gradient).number(arrays.lasting);
            lasting += arrays.lasting + arrays.by_role[static_cast<std::size_t>(TensorRole::parameter)];
        });
        add_modules(locked);
        write_record(locked, format::Record::array_census, record_);
        flush_dump(locked);
        return lasting;
    }

private:
    // A storage with several roles has the first.
    void note_roles(std::span<const Address> roles) {
        graph::Memory memory;
        if (roles.size() != tensor_role_count || !memory.open()) return;
        for (std::size_t role = 0; role < roles.size(); ++role) {
            for (const Address tensor : tuple_items(roles[role])) {
                const AddressRange data = graph::storage_of(memory, tensor);
                if (data.start != 0 && storages_.find(data.start) == nullptr)
                    static_cast<void>(storages_.set(
                        data.start,
                        {static_cast<TensorRole>(role), static_cast<std::int64_t>(data.end - data.start)}));
            }
        }
    }

    void count(const LiveBlock& block) {
        if (block.contents != Contents::arrays) return;
        Storage storage{};
        const bool has_role = storages_.take(block.address, storage);
        const SiteId first = array_looks.first_in_module;
        // At the end, what lives may be the last step's alone. A site that has never let go of any is not.
        const Site& site = (*sites_)[block.site];
        const bool is_old = step_before_ != 0 ? block.birth + (is_last_ ? 1 : 0) <= step_before_
                                              : first == SiteId::none || block.site < first;
        const bool lasts = is_old || (is_last_ && site.live.blocks >= site.looks);
        SiteArrays* arrays =
            has_role || lasts ? by_site_.find_or_add(static_cast<std::uint64_t>(block.site)) : nullptr;
        if (arrays == nullptr) return;
        const auto size = static_cast<std::int64_t>(block.size);
        (has_role ? arrays->by_role[static_cast<std::size_t>(storage.role)] : arrays->lasting) += size;
        if (has_role && storage.role == TensorRole::gradient)
            arrays->largest_gradient = std::max(arrays->largest_gradient, size);
    }

    // Repeated layers have one name between them.
    void add_modules(const Locked& locked) {
        Scoped<Map<MadeInModule>> by_name;
        array_looks.modules.for_each([&](std::uint64_t, const MadeInModule& made) {
            const Address* name = names_.find(made.module);
            if (name == nullptr) return;
            if (MadeInModule* sum =
                    by_name.find_or_add(mix(*name, static_cast<std::uint64_t>(made.site)) | 1))
                *sum = {made.site, *name, sum->bytes + made.bytes};
        });
        array_looks.modules.release();
        by_name.for_each([&](std::uint64_t, const MadeInModule& made) {
            const std::span name = tuple_items(made.module);
            if (name.size() != 4 || record_.size() > format::max_record_size / 2) return;
            define_site(locked, made.site);
            record_.number(made.site).number(made.bytes);
            for (const Address word : name.first(3))
                record_.text(
                    {reinterpret_cast<const char*>(word + offset::bytes_data), field(word, offset::size)});
            record_.number(natural_number(name[3]));
        });
    }

    std::uint32_t step_before_;
    bool is_last_;
    const SiteTable* sites_ = nullptr;
    Scoped<Map<Storage>> storages_;  // By their data, until that is found among the blocks.
    Scoped<Map<Address>> names_;
    Scoped<Map<SiteArrays>> by_site_;
    Scoped<Payload> record_;
};

struct ArrayPeaks {
    std::int64_t sum = 0;
    PoolId fullest{};  // On a device, if any is.
};

ArrayPeaks find_peaks(const Locked& locked) {
    ArrayPeaks peaks;
    std::pair<bool, std::int64_t> best{};
    const std::span totals = sites(locked).totals();
    for (const PoolTotal& total : totals) {
        if (pool_kinds[total.pool.kind].contents != Contents::arrays) continue;
        peaks.sum += total.peak_bytes;
        if (const std::pair merit(total.pool.is_on_device(), total.peak_bytes); merit > best) {
            best = merit;
            peaks.fullest = static_cast<PoolId>(&total - totals.data() + 1);
        }
    }
    return peaks;
}

void write_course(const Locked& locked, std::uint32_t sequence) {
    Scoped<Payload> record;
    record.number(sequence).number(array_looks.followed).number(sites(locked)[array_looks.followed].bytes);
    for (const Height& height : array_looks.course) {
        define_site(locked, height.site);
        record.number(height.site).number(height.bytes);
    }
    if (!array_looks.course.empty()) write_record(locked, format::Record::step_course, record);
    array_looks.follow(PoolId::none);
}

// If one is due, it gives the step before this one.
std::optional<std::uint32_t> plan_census(std::uint32_t sequence, const Occasion& occasion) {
    const Inside inside;
    const Locked locked;
    if (!inside || !locked) return std::nullopt;
    const bool is_step = occasion.boundary == Boundary::step;
    std::uint32_t step_before = state.last_step;
    if (is_step) {
        state.last_step = sequence;
        step_before = std::exchange(state.last_steps[static_cast<std::size_t>(occasion.step_kind)], sequence);
    }
    const bool is_awaited = is_step
                                ? occasion.step_kind == state.awaited
                                : occasion.boundary == Boundary::exit && state.awaited != StepKindId::none;
    if (is_awaited) state.awaited = StepKindId::none;
    if (is_awaited && is_step) write_course(locked, sequence);
    const ArrayPeaks peaks = find_peaks(locked);
    const bool has_risen =
        peaks.sum > std::max(least_bytes, state.peaks_at_census + state.peaks_at_census / share_of_a_rise);
    if ((!has_risen && !is_awaited) || (is_step && !state.budget.allows(monotonic_time())))
        return std::nullopt;
    state.peaks_at_census = peaks.sum;
    if (has_risen && is_step) {
        state.awaited = occasion.step_kind;
        array_looks.follow(peaks.fullest);
    }
    return step_before;
}

void take_census(std::uint32_t sequence, std::uint32_t step_before, bool is_last) {
    const Nanoseconds start = monotonic_time();
    const Address models = describe_models != nullptr ? describe_models() : 0;
    if (const Inside inside; inside) {
        Census census(step_before, is_last, models);
        bool needs_holders = false;
        if (const Locked locked; locked) {
            const std::int64_t lasting = census.write(locked, sequence);
            needs_holders = lasting > state.lasting_for_sketch;
            if (needs_holders)
                state.lasting_for_sketch =
                    lasting + (++state.sketches < close_sketches ? lasting / 32 : lasting);
        }
        if (needs_holders) {
            wake_hooks(inside);
            graph::take_sketch(inside, sequence);
        }
        if (const Locked locked; locked) state.budget.spend(start, monotonic_time());
    }
    py.Py_DecRef(models);
}

void follow_up(std::uint32_t sequence, const Occasion& occasion) {
    const Boundary boundary = occasion.boundary;
    const bool is_step =
        boundary == Boundary::step && step_kinds[occasion.step_kind].role != format::StepRole::worker;
    if ((!is_step && boundary != Boundary::request && boundary != Boundary::exit) || !holds_gil() ||
        is_under_way.exchange(true))
        return;
    if (const std::optional step_before = plan_census(sequence, occasion))
        take_census(sequence, *step_before, boundary == Boundary::exit);
    is_under_way = false;
}

// A new model may get the addresses of the last.
void forget_modules(const Locked& /*locked*/, Boundary boundary) {
    if (boundary == Boundary::construction) array_looks.modules.release();
}

void restart() {
    state = {};
    is_under_way = false;
    array_looks.release();
}

}  // namespace

constinit const Source array_source{.start = restart, .settle = forget_modules, .follow_up = follow_up};

}  // namespace stepleak::shim
