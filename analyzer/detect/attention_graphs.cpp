#include "detect/attention_graphs.hpp"

#include <algorithm>
#include <map>

#include "policy/pattern.hpp"

namespace stepleak::analyzer {

std::vector<Finding> take_attention_graphs(const Subject& subject, std::vector<Growth>& growths) {
    const auto is_cudnn = [](const auto& entry) {
        return base_name(entry.second.path).starts_with("libcudnn");
    };
    if (std::ranges::none_of(subject.process.modules, is_cudnn)) return {};

    std::vector<Growth> taken;
    std::map<Unit, Cause> by_unit;
    std::erase_if(growths, [&](const Growth& growth) {
        const SiteHistory& site = *subject.process.site(growth.site);
        if (site.domain != Domain::heap) return false;
        const std::vector<Frame> frames = subject.symbolizer.frames(subject.process, site.stack);
        // The outputs are made in there too, and whoever keeps one keeps its heap blocks.
        if (!occurs_in("at::native::run_cudnn_SDP_*", frames) || occurs_in("at::detail::empty_*", frames))
            return false;
        by_unit[growth.unit].growths.push_back(taken.size());
        taken.push_back(growth);
        return true;
    });

    std::vector<Cause> causes;
    for (auto& [unit, cause] : by_unit) {
        cause.holder = {HolderKind::native, {"PyTorch's cache of cuDNN graphs"}, {}, "it has no size limit"};
        cause.summary = "PyTorch keeps a cuDNN graph for each new shape of attention";
        cause.advice =
            "pad batches to a few lengths, or call torch.backends.cuda.enable_cudnn_sdp(False); if there are "
            "few shapes already, run until all have come";
        causes.push_back(std::move(cause));
    }
    return make_findings(subject, taken, std::move(causes));
}

}  // namespace stepleak::analyzer
