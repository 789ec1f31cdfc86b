#include "hooks/cuda/owner.hpp"

#include "base/map.hpp"
#include "base/text.hpp"
#include "ledger/sites.hpp"
#include "stacks/modules.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim::cuda {
namespace {

// By the site in the plain pool. With cudaMallocAsync, every tensor comes this way.
constinit Map<Owner> known_owners;

// Looks at the native frames inside the innermost Python frame.
bool passes_through(const Locked& locked, StackId stack, std::string_view library) {
    while (stack != StackId::none) {
        const StackNode node = node_of(locked, stack);
        const Frame frame = frame_of(locked, node.frame);
        if (frame.kind != FrameKind::native) return false;
        if (frame.a != 0) {
            const std::string_view path =
                string_of(locked, module_of(locked, static_cast<ModuleId>(frame.a)).path);
            if (last_piece(path, "/").starts_with(library)) return true;
        }
        stack = node.outer;
    }
    return false;
}

Owner classify(const Locked& locked, const Owner& plain) {
    const StackId stack = sites(locked)[plain.site].stack;
    PoolKindId pool = plain.pool;
    // PyTorch comes first: a pool of its cache may get its segments from ncclMemAlloc.
    if (plain.device != host_device && passes_through(locked, stack, "libc10_cuda")) {
        pool = built_in_pool("cuda_tensor");
    } else if (passes_through(locked, stack, "libnccl")) {
        pool = built_in_pool("nccl");
    }
    if (pool == plain.pool) return plain;
    return {sites(locked).site_of(stack, Pool(pool, plain.device)), pool, plain.device};
}

}  // namespace

Owner current_owner(const Inside& inside, int device) {
    const PoolKindId pool = device == host_device ? built_in_pool("pinned") : built_in_pool("cuda");
    const Owner plain{current_site(inside, Pool(pool, device)), pool, device};
    const Locked locked;
    if (!locked || plain.site == SiteId::none) return plain;
    const auto key = static_cast<std::uint64_t>(plain.site);
    if (const Owner* known = known_owners.find(key)) return *known;
    const Owner owner = classify(locked, plain);
    static_cast<void>(known_owners.set(key, owner));
    return owner;
}

void forget_owners() { known_owners.release(); }

}  // namespace stepleak::shim::cuda
