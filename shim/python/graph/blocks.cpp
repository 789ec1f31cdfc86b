#include <algorithm>

#include "base/guards.hpp"
#include "ledger/ledger.hpp"
#include "python/graph/passes.hpp"
#include "python/spares.hpp"

namespace stepleak::shim::graph {
namespace {

void copy_block(const LiveBlock& block, void* context) {
    auto& walk = *static_cast<Walk*>(context);
    if (walk.starved) return;
    // Half of the nodes are left for objects without a site.
    walk.check(walk.blocks.size() < format::graph::max_nodes / 2 && walk.blocks.push_back({block, 0}));
}

// A tensor may start where its segment does, and a pointer to both means the tensor.
bool comes_first(const Block& left, const Block& right) {
    if (left.live.address != right.live.address) return left.live.address < right.live.address;
    return left.live.contents == Contents::arrays && right.live.contents != Contents::arrays;
}

// The job has dropped them. A site may have those beside a leak, and they would outvote its holder.
void drop_spares(Walk& walk) {
    Scoped<Vector<Spare>> spares;
    if (!list_python_spares(spares)) return;
    std::ranges::sort(spares, {}, &Spare::block);
    const Block* end = std::remove_if(walk.blocks.begin() + 1, walk.blocks.end(), [&](const Block& block) {
        return block.live.contents == Contents::objects &&
               std::ranges::binary_search(spares, block.live.address, {}, &Spare::block);
    });
    walk.blocks.truncate(end - walk.blocks.begin());
}

}  // namespace

void add_blocks(Walk& walk) {
    if (const Locked locked; locked) for_each_block(locked, copy_block, &walk);
    drop_spares(walk);

    std::sort(walk.blocks.begin() + 1, walk.blocks.end(), comes_first);
    const Block* end = std::unique(
        walk.blocks.begin() + 1, walk.blocks.end(),
        [](const Block& left, const Block& right) { return left.live.address == right.live.address; });
    walk.blocks.truncate(end - walk.blocks.begin());

    for (BlockId id = 1; id < walk.blocks.size(); ++id) {
        const LiveBlock& block = walk.blocks[id].live;
        const std::size_t indexed = std::clamp<std::size_t>(block.size, 1, max_indexed_size);
        if (!walk.check(walk.index.fill(block.address, indexed, Walk::block_entry | id))) return;
    }
}

}  // namespace stepleak::shim::graph
