#include "dump/definitions.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "dump/dump.hpp"
#include "dump/writer.hpp"
#include "ledger/sites.hpp"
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

constinit Batch resources, pools, kinds_of_step, modules, strings, frames, stacks, site_batch;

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

}  // namespace

void define_pool(const Locked& locked, PoolId id) {
    if (!pools.claim(id)) return;
    const Pool pool = sites(locked)[id].pool;
    const int resource = pool.device + 2;  // The host is 1, and the devices follow.
    if (resources.claim(resource)) {
        const std::string_view name =
            pool.device == host_device ? format::host_memory : format::device_memory;
        resources.payload.number(resource).text(name).number(pool.device + 1);
        resources.queue(locked, Record::resource);
    }
    const format::PoolKind& kind = pool_kinds[pool.kind];
    pools.payload.number(id).number(resource).text(kind.name).number(kind.contents);
    pools.payload.text(kind.memory_words).text(kind.block_words);
    pools.queue(locked, Record::pool);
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

void define_step_kind(const Locked& locked, StepKindId id) {
    if (!kinds_of_step.claim(id)) return;
    const format::StepKind& kind = step_kinds[id];
    kinds_of_step.payload.number(id).text(kind.name).number(kind.role).number(kind.priority).text(kind.words);
    kinds_of_step.queue(locked, Record::step_kind);
}

void queue_definitions(const Locked& locked) {
    strings.queue(locked, Record::strings);
    frames.queue(locked, Record::frames);
    stacks.queue(locked, Record::stacks);
    site_batch.queue(locked, Record::sites);
}

void reset_definitions() {
    for (Batch* batch :
         {&resources, &pools, &kinds_of_step, &modules, &strings, &frames, &stacks, &site_batch}) {
        batch->payload.release();
        batch->defined.release();
    }
}

}  // namespace stepleak::shim
