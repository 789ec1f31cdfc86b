// NCCL's communicators: who made each, and when it ended.
#include <algorithm>

#include "base/containers.hpp"
#include "dump/dump.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/cuda/memory.hpp"

namespace stepleak::shim::cuda {
namespace {

constexpr int in_progress = 7;  // ncclInProgress, from a communicator that does not block.
constexpr int no_colour = -1;   // NCCL_SPLIT_NOCOLOR

struct LiveCommunicator {
    Communicator handle;  // Null until NCCL fills it in, as it does late in a group or if it does not block.
    Address variable;     // Where it does that.
    std::uint64_t id;
};

constinit Vector<LiveCommunicator> communicators;
constinit std::uint64_t last_id = 0;

LiveCommunicator* find(Communicator handle) {
    return std::ranges::find(communicators, handle, &LiveCommunicator::handle);
}

// The variable may be gone or reused by now, so what it holds only serves to tell the unknown ones apart.
LiveCommunicator* find_unknown(Communicator handle) {
    LiveCommunicator* const in_variable =
        std::ranges::find_if(communicators, [&](const LiveCommunicator& live) {
            Communicator filled = nullptr;
            return live.handle == nullptr &&
                   copy_checked(static_cast<void*>(&filled), live.variable, sizeof filled) &&
                   filled == handle;
        });
    return in_variable != communicators.end() ? in_variable : find(nullptr);
}

void write_event(const Locked& locked, format::CommunicatorEvent event, std::uint64_t id, SiteId site,
                 int ranks) {
    Scoped<Payload> record;
    record.number(event).number(id).number(site).number(std::max(ranks, 0));
    define_site(locked, site);
    write_record(locked, format::Record::communicator, record);
}

void record_creation(const Call& call, const Communicator* made, int count, int ranks) {
    if (made == nullptr || (!call.succeeded() && call.result != in_progress)) return;
    const SiteId site = current_site(call.inside, Pool(built_in_pool("nccl")));
    const Locked locked;
    if (!locked) return;
    for (const Communicator& handle : std::span(made, static_cast<std::size_t>(std::max(count, 0)))) {
        if (handle != nullptr && find(handle) != communicators.end()) continue;  // An inner wrapper saw it.
        if (!communicators.push_back({handle, address_of(static_cast<const void*>(&handle)), ++last_id}))
            stop_for_lack_of_memory();
        write_event(locked, format::CommunicatorEvent::created, last_id, site, ranks);
    }
}

}  // namespace

void on_comm_init_rank(const Call& call, Communicator* made, int ranks, UniqueId, int) {
    record_creation(call, made, 1, ranks);
}

void on_comm_init_rank_config(const Call& call, Communicator* made, int ranks, UniqueId, int, void*) {
    record_creation(call, made, 1, ranks);
}

void on_comm_init_rank_scalable(const Call& call, Communicator* made, int ranks, int, int, UniqueId*, void*) {
    record_creation(call, made, 1, ranks);
}

void on_comm_init_all(const Call& call, Communicator* made, int count, const int*) {
    record_creation(call, made, count, count);
}

void on_comm_split(const Call& call, Communicator, int colour, int, Communicator* made, void*) {
    if (colour != no_colour) record_creation(call, made, 1, 0);
}

void on_comm_shrink(const Call& call, Communicator, int*, int, Communicator* made, void*, int) {
    record_creation(call, made, 1, 0);
}

void on_comm_grow(const Call& call, Communicator, int ranks, const UniqueId*, int, Communicator* made,
                  void*) {
    record_creation(call, made, 1, ranks);
}

void on_comm_end(const Call& call, Communicator communicator) {
    if (communicator == nullptr) return;
    const SiteId site = current_site(call.inside, Pool(built_in_pool("nccl")));
    const Locked locked;
    if (!locked) return;
    LiveCommunicator* live = find(communicator);
    if (live == communicators.end()) live = find_unknown(communicator);
    if (live == communicators.end()) return;
    write_event(locked, format::CommunicatorEvent::destroyed, live->id, site, 0);
    *live = communicators.back();
    communicators.pop_back();
}

void forget_communicators() {
    communicators.release();
    last_id = 0;
}

}  // namespace stepleak::shim::cuda
