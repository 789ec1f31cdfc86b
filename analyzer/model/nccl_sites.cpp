#include "model/nccl_sites.hpp"

#include <unordered_set>

#include "model/user_code.hpp"

namespace stepleak::analyzer {

void assign_nccl_sites(Process& process) {
    std::unordered_set<ModuleId> nccl;
    for (const auto& [id, module] : process.modules) {
        if (base_name(module.path).starts_with("libnccl")) nccl.insert(id);
    }
    const auto passes_through_nccl = [&](StackId stack) {
        while (stack != 0) {
            const StackNode& node = process.stacks.at(stack);
            const RawFrame& frame = process.frames.at(node.frame);
            if (frame.kind != FrameKind::native) return false;
            if (nccl.contains(frame.module)) return true;
            stack = node.outer;
        }
        return false;
    };
    for (SiteHistory& site : process.sites) {
        site.recorded_as = site.domain;
        const bool is_host = site.domain == Domain::heap || site.domain == Domain::mmap;
        if (is_host && !nccl.empty() && passes_through_nccl(site.stack)) site.domain = Domain::nccl;
    }
}

}  // namespace stepleak::analyzer
