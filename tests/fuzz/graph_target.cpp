// An object graph, from its bytes to the words for its holders.
#include <algorithm>
#include <set>

#include "holders/cause.hpp"
#include "holders/instances.hpp"
#include "output/advice.hpp"
#include "output/finding_words.hpp"
#include "output/views.hpp"
#include "targets.hpp"

namespace stepleak::fuzz {
namespace {

using namespace analyzer;

// The run that the graph ends. Each snapshot is a step, and each eighth starts a trial.
struct History {
    static constexpr SnapshotIndex length = 64;

    History() {
        for (SnapshotIndex index = 0; index < length; ++index) {
            process.snapshots.push_back({.sequence = index + 1, .time_ns = index * 1'000'000'000ULL});
            timeline.steps.push_back({index, index + 1.0});
            if (index % 8 == 0) timeline.trial_starts.push_back({index, 1 + index / 8.0});
        }
    }

    Process process;
    Timeline timeline;
};

std::vector<Growth> growth_of_every_site(const Graph& graph, Unit unit) {
    std::set<SiteId> sites;
    for (const Node& node : graph.nodes) sites.insert(node.site);
    sites.erase(0);
    std::vector<Growth> growths;
    growths.reserve(sites.size());
    for (const SiteId site : sites)
        growths.push_back({site, unit, 8192, site % 4 / 2.0, 0, History::length - 1});
    return growths;
}

}  // namespace

void fuzz_graph(Bytes input) {
    static const History history;
    const Ownership owners(decode_graph(input), history.process.info);
    require(owners.forest.order().size() + 1 == owners.graph.end());

    const Unit unit = all_units.at(input.size() % all_units.size());
    const Ages ages(history.process, history.timeline, unit, History::length - 1);
    const std::vector growths = growth_of_every_site(owners.graph, unit);
    for (const Pile& pile : find_piles(owners, ages, growths, [](SiteId site) { return site % 3; })) {
        const Holder holder = describe_pile(owners, ages, pile, growths, true).cause.holder;
        require(!owners.graph.truncated || holder.kind != HolderKind::lost);
        require(holder_in_words(holder).starts_with(name_of(holder.kind)));
        require(holder.remedy == Hold::unknown || !advice_in_words(holder).empty());
    }
    find_leftover_models(owners);

    TypeAnswer answer{.live = count_types(owners.graph, {})};
    const std::vector<std::string> names = {"Tensor", "Module", "list"};
    for (InstanceGroup& group : group_instances(owners, names, input.size() % 8, 4))
        answer.groups.push_back({std::move(group), {}});
    require(render_types_text({&answer, 1}, {}, {}).find('\x1b') == std::string::npos);
}

}  // namespace stepleak::fuzz
