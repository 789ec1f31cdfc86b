// Stream captures, and the life of the graphs that come of them. While one is under way, PyTorch takes its
// segments for a private pool, which it keeps until the graph dies.
#include <algorithm>

#include "base/containers.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/cuda/memory.hpp"
#include "sources/cuda/segments.hpp"

namespace stepleak::shim::cuda {
namespace {

struct Capture {
    CUstream stream;
    CUcontext context;
    int device;
    CaptureId id;
};

constinit Vector<Capture> under_way;
constinit std::uint32_t last_id = 0;

// The captured graph and each executable made of it keep the pool.
constinit Map<CaptureId> captures_by_keeper;
constinit Map<std::uint32_t> keeper_counts;

void add_keeper(const Locked& locked, const void* keeper, CaptureId capture) {
    leave_private_pool(locked, keeper);  // An earlier one with this handle ended with its context.
    std::uint32_t* count = keeper_counts.find_or_add(static_cast<std::uint64_t>(capture));
    if (count == nullptr || !captures_by_keeper.set(reinterpret_cast<Address>(keeper), capture))
        return stop_for_lack_of_memory();
    ++*count;
}

CUstream named_stream(const Call& call, CUstream stream) {
    return stream == nullptr && call.per_thread ? CU_STREAM_PER_THREAD : stream;
}

}  // namespace

void on_begin_capture(const Call& call, CUstream stream, CUstreamCaptureMode) {
    if (!call.succeeded()) return;
    CUcontext context = current_context();
    const int device = current_device();
    const Locked locked;
    if (locked && !under_way.push_back({named_stream(call, stream), context, device, CaptureId{++last_id}}))
        stop_for_lack_of_memory();
}

void on_begin_capture_to_graph(const Call& call, CUstream stream, CUgraph, const CUgraphNode*,
                               const CUgraphEdgeData*, std::size_t, CUstreamCaptureMode mode) {
    on_begin_capture(call, stream, mode);
}

// A capture that was spoilt ends with an error and no graph.
void on_end_capture(const Call& call, CUstream stream, CUgraph* graph) {
    const Locked locked;
    if (!locked) return;
    const Capture* found = std::ranges::find(under_way, named_stream(call, stream), &Capture::stream);
    if (found == under_way.end()) return;
    const CaptureId capture = found->id;
    under_way.erase_if([&](const Capture& other) { return other.id == capture; });
    if (call.succeeded() && graph != nullptr && *graph != nullptr) {
        add_keeper(locked, *graph, capture);
    } else {
        return_segments_to_cache(locked, capture);
    }
}

CaptureId capture_under_way(const Locked&, int device) {
    CaptureId latest = CaptureId::none;
    for (const Capture& capture : under_way) {
        if (capture.device == device) latest = capture.id;
    }
    return latest;
}

void share_private_pool(const Locked& locked, CUgraph graph, CUgraphExec executable) {
    if (const CaptureId* capture = captures_by_keeper.find(reinterpret_cast<Address>(graph)))
        add_keeper(locked, executable, *capture);
}

void leave_private_pool(const Locked& locked, const void* keeper) {
    CaptureId capture{};
    if (keeper == nullptr || !captures_by_keeper.take(reinterpret_cast<Address>(keeper), capture)) return;
    const auto key = static_cast<std::uint64_t>(capture);
    if (--*keeper_counts.find(key) > 0) return;
    keeper_counts.erase(key);
    return_segments_to_cache(locked, capture);
}

void end_captures_of(const Locked&, CUcontext context) {
    under_way.erase_if([&](const Capture& capture) { return capture.context == context; });
}

void forget_captures() {
    under_way.release();
    captures_by_keeper.release();
    keeper_counts.release();
}

}  // namespace stepleak::shim::cuda
