// Turns the ledger into records. Each pool, site, stack, frame, string and module is defined once, ahead of
// the first record that names it.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/fixed_text.hpp"
#include "base/guards.hpp"
#include "dump/dump.hpp"
#include "dump/fingerprints.hpp"
#include "dump/functions.hpp"
#include "dump/writer.hpp"
#include "ledger/ledger.hpp"
#include "ledger/tensor_peaks.hpp"
#include "stacks/modules.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {
namespace {

using format::Record;

constexpr std::size_t batch_size = std::size_t{256} << 10;

// The definitions of one kind that are not queued yet, and the ids of all that were made.
struct Batch {
    Payload payload;
    Vector<std::uint64_t> defined;

    // True the first time.
    template <typename Id>
    bool claim(Id id) {
        const auto number = static_cast<std::size_t>(id);
        if (number == 0) return false;
        if (number / 64 >= defined.size() && !defined.resize(number / 64 + 1)) {
            stop_for_lack_of_memory();
            return false;
        }
        const std::uint64_t before = defined[number / 64];
        defined[number / 64] |= std::uint64_t{1} << number % 64;
        return defined[number / 64] != before;
    }

    void queue(const Locked& locked, Record type) {
        if (payload.size() > 0) queue_record(locked, type, payload);
        payload.clear();
    }
};

constinit Batch resources, pools, kinds_of_step, modules, strings, frames, fingerprints, stacks, site_batch;
constinit std::int64_t written_domain_peak = 0;

void define_module(const Locked& locked, ModuleId id) {
    if (!modules.claim(id)) return;
    const Module module = module_of(locked, id);
    static constinit PathText path;
    path.clear() << string_of(locked, module.path);
    struct stat status{};
    system_call(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, 0);
    modules.payload.number(id).text(path.view()).text(string_of(locked, module.build_id));
    modules.payload.number(status.st_size).number(status.st_mtime);
    modules.queue(locked, Record::module);
}

void define_string(const Locked& locked, StringId id) {
    if (strings.claim(id)) strings.payload.number(id).text(string_of(locked, id));
}

void define_frame(const Locked& locked, FrameId id) {
    if (!frames.claim(id)) return;
    const Frame frame = frame_of(locked, id);
    if (frame.kind == FrameKind::native) define_module(locked, static_cast<ModuleId>(frame.a));
    if (frame.kind == FrameKind::python) {
        define_string(locked, static_cast<StringId>(frame.a));
        define_string(locked, static_cast<StringId>(frame.b));
        if (const std::uint32_t names = fingerprint_of(locked, static_cast<StringId>(frame.b), frame.c);
            names != 0)
            fingerprints.payload.number(id).number(names);
    }
    frames.payload.number(id).number(frame.kind).number(frame.a).number(frame.b).number(frame.c);
}

void define_stack(const Locked& locked, StackId innermost) {
    static constinit std::array<StackId, format::max_stack_depth> missing{};
    std::size_t count = 0;
    for (StackId id = innermost; count < missing.size() && stacks.claim(id); id = node_of(locked, id).outer) {
        missing[count++] = id;
    }
    while (count > 0) {
        const StackId id = missing[--count];
        const StackNode node = node_of(locked, id);
        define_frame(locked, node.frame);
        stacks.payload.number(id).number(node.outer).number(node.frame);
    }
}

void define_pool(const Locked& locked, PoolId id) {
    if (!pools.claim(id)) return;
    const Pool pool = sites(locked)[id].pool;
    const int resource =
        static_cast<int>(pool.resource()) + 1 +
        (pool.is_on_device() ? static_cast<int>(format::resource_names.size()) + pool.device : 0);
    if (resources.claim(resource)) {
        resources.payload.number(resource).text(name_of(pool.resource()));
        resources.payload.number(pool.is_on_device() ? pool.device + 1 : 0);
        resources.queue(locked, Record::resource);
    }
    const format::PoolKind& kind = pool_kinds[pool.kind];
    pools.payload.number(id).number(resource).text(kind.name).number(kind.contents);
    pools.payload.text(kind.memory_words).text(kind.block_words);
    pools.queue(locked, Record::pool);
}

void define_step_kind(const Locked& locked, StepKindId id) {
    if (!kinds_of_step.claim(id)) return;
    const format::StepKind& kind = step_kinds[id];
    kinds_of_step.payload.number(id).text(kind.name).number(kind.role).number(kind.priority).text(kind.words);
    kinds_of_step.queue(locked, Record::step_kind);
}

void queue_definitions(const Locked& locked) {
    strings.queue(locked, Record::strings);
    frames.queue(locked, Record::frames);
    fingerprints.queue(locked, Record::fingerprints);
    stacks.queue(locked, Record::stacks);
    site_batch.queue(locked, Record::sites);
}

// Sites beyond this stay marked as changed, and go into the next snapshot.
constexpr std::size_t fullest_payload = format::max_record_size - 64;
// A peak lists the sites that hold at least this part of it.
constexpr std::int64_t smallest_share_of_peak = 10'000;

constinit Payload payload;

template <typename Visit>
void for_each_site_of(const Locked& locked, PoolId pool, Visit visit) {
    for (std::size_t number = 1; number <= sites(locked).size(); ++number) {
        if (const auto site = static_cast<SiteId>(number); sites(locked)[site].pool == pool) visit(site);
    }
}

template <typename AtPeak>
void add_peak(const Locked& locked, PoolId pool, const Total& total, AtPeak at_peak) {
    define_pool(locked, pool);
    payload.number(pool).number(total.snapshot_before_peak).number(total.peak_bytes);
    for_each_site_of(locked, pool, [&](SiteId site) {
        if (const Counters counters = at_peak(site);
            counters.bytes * smallest_share_of_peak >= total.peak_bytes)
            add_counters(locked, payload, site, counters);
    });
}

void write_peak(const Locked& locked, PoolId pool) {
    payload.clear();
    add_peak(locked, pool, sites(locked)[pool], [&](SiteId site) { return sites(locked).at_peak(site); });
    write_record(locked, Record::peak, payload);
}

void write_host_peak(const Locked& locked) {
    SiteTable& table = sites(locked);
    table.host().written_peak_bytes = table.host().peak_bytes;
    payload.clear();
    payload.number(table.host().snapshot_before_peak);
    for (const PoolTotal& total : table.totals()) {
        if (total.pool.resource() != format::ResourceKind::host_memory) continue;
        const auto pool = static_cast<PoolId>(&total - table.totals().data() + 1);
        define_pool(locked, pool);
        payload.number(pool).number(std::max<std::int64_t>(table.at_host_peak(total), 0));
    }
    write_record(locked, Record::host_peak, payload);
}

void write_tensor_peak(const Locked& locked, PoolId pool, Total& total) {
    total.written_peak_bytes = total.peak_bytes;
    payload.clear();
    for_each_site_of(locked, pool, [&](SiteId site) {
        if (!sites(locked)[site].is_workspace) return;
        define_site(locked, site);
        payload.number(site);
    });
    payload.number(SiteId::none);
    add_peak(locked, pool, total, [&](SiteId site) { return tensor_peaks.at_peak(locked, site); });
    write_record(locked, Record::tensor_peak, payload);
}

}  // namespace

void write_record(const Locked& locked, Record type, const Payload& payload) {
    queue_definitions(locked);
    queue_record(locked, type, payload);
}

void define_site(const Locked& locked, SiteId site) {
    if (!site_batch.claim(site)) return;
    const Site& entry = sites(locked)[site];
    define_pool(locked, entry.pool);
    define_stack(locked, entry.stack);
    site_batch.payload.number(site).number(entry.pool).number(entry.stack);
    if (strings.payload.size() + stacks.payload.size() + site_batch.payload.size() > batch_size) {
        queue_definitions(locked);
    }
}

void reset_records() {
    payload.release();
    reset_fingerprints();
    reset_functions();
    written_domain_peak = 0;
    for (Batch* batch : {&resources, &pools, &kinds_of_step, &modules, &strings, &frames, &fingerprints,
                         &stacks, &site_batch}) {
        batch->payload.release();
        batch->defined.release();
    }
}

void add_counters(const Locked& locked, Payload& record, SiteId site, Counters counters) {
    define_site(locked, site);
    record.number(site).signed_number(counters.bytes).signed_number(counters.blocks);
}

void write_census(const Locked& locked, Record type, Payload& record, const Map<Counters>& by_site) {
    by_site.for_each([&](std::uint64_t site, Counters counters) {
        add_counters(locked, record, static_cast<SiteId>(site), counters);
    });
    write_record(locked, type, record);
}

std::uint32_t write_snapshot(const Locked& locked, const Occasion& occasion, std::uint64_t number,
                             format::Coverage coverage) {
    define_step_kind(locked, occasion.step_kind);
    SiteTable& table = sites(locked);
    payload.clear();
    payload.number(table.snapshots() + 1).number(occasion.boundary).number(occasion.step_kind);
    payload.number(number).number(dump_time()).number(coverage).text(occasion.label);
    std::size_t count = 0;
    for (const SiteId site : table.changed()) {
        if (payload.size() > fullest_payload) break;
        if (table[site].live != table[site].written) add_counters(locked, payload, site, table[site].live);
        note_height(locked, site);
        ++count;
    }
    write_record(locked, format::Record::snapshot, payload);
    table.end_snapshot(count);
    return table.snapshots();
}

void write_function_names(const Locked& locked) {
    if (!has_unnamed_functions()) return;
    payload.clear();
    name_functions(locked, payload, define_string);
    write_record(locked, Record::functions, payload);
}

void write_peaks(const Locked& locked, bool every_rise) {
    const auto is_news = [every_rise](std::int64_t peak, std::int64_t written) {
        return peak > written + (every_rise ? 0 : written / 20);
    };
    for (std::size_t number = 1; number <= sites(locked).totals().size(); ++number) {
        const auto pool = static_cast<PoolId>(number);
        PoolTotal& total = sites(locked)[pool];
        const bool has_risen = is_news(total.peak_bytes, total.written_peak_bytes);
        if (TensorPeaks::OfPool* tensors = tensor_peaks.of(pool);
            tensors != nullptr && (has_risen || is_news(tensors->peak_bytes, tensors->written_peak_bytes)))
            write_tensor_peak(locked, pool, *tensors);
        if (!has_risen || pool_kinds[total.pool.kind].contents == Contents::items) continue;
        total.written_peak_bytes = total.peak_bytes;
        written_domain_peak = std::max(written_domain_peak, total.peak_bytes);
        write_peak(locked, pool);
    }
    if (is_news(sites(locked).host().peak_bytes, sites(locked).host().written_peak_bytes))
        write_host_peak(locked);
    if (!is_news(sites(locked).domain_peak(), written_domain_peak)) return;
    written_domain_peak = sites(locked).domain_peak();
    payload.clear();
    write_record(locked, Record::domain_peak, payload.number(written_domain_peak));
}

}  // namespace stepleak::shim
