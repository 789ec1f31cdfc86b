#include "holders/contents.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "holders/tally.hpp"

namespace stepleak::analyzer {
namespace {

// Equal for tensors that a report would describe alike.
std::string form_of(const TensorInfo& tensor) {
    return fmt::format("{} [{}] {} {} {} {}", tensor.dtype, fmt::join(tensor.shape, ", "), tensor.device,
                       tensor.placement, tensor.mesh, tensor.placement.empty() ? 0 : tensor.local_bytes);
}

constexpr std::size_t max_objects = 24;
constexpr std::size_t max_tensor_forms = 6;  // Further shapes, as of ragged batches, go by type alone.
constexpr float no_age = std::numeric_limits<float>::max();

struct Member {
    NodeId node = 0;
    NodeId entry = 0;
    std::size_t parent = 0;        // Positions among the members. An entry is its own parent.
    std::size_t counted_with = 0;  // The object whose bytes this one's count as.
    float age = no_age;
    float latest = -1;  // The age of the newest at or below it.
    double bytes = 0;
    bool is_autograd = false;  // In or behind an autograd node.
    bool is_saved = false;  // Behind a tensor that the job keeps, as what its graph has saved or as its base.
};

struct Group {
    ObjectGrowth growth;
    double count = 0;
    double sampled_count = 0;
    double bytes = 0;
    bool is_copied = false;
    std::vector<const Member*> members;
};

class Counter {
public:
    Counter(const Ownership& owners, const Ages& ages)
        : graph_(owners.graph), forest_(owners.forest), tensors_(owners.tensors), ages_(ages) {}

    PileContents count(const Pile& pile, std::span<const Growth> growths) {
        std::unordered_set<SiteId> sites;
        double bytes_per_unit = 0;
        const Growth* largest = &growths[pile.growths.front()];
        for (const std::size_t index : pile.growths) {
            sites.insert(growths[index].site);
            bytes_per_unit += growths[index].bytes_per_unit;
            if (growths[index].bytes_per_unit > largest->bytes_per_unit) largest = &growths[index];
        }
        add_members(pile);
        add_bytes(sites);
        if (largest->unit == Unit::trial) move_into_their_trials();
        choose_period();
        if (pile.rivals.empty()) correct_period(*largest);
        std::vector<Group> groups = make_groups();
        PileContents contents;
        contents.example = contents.example_entry = pile.entries.front();
        if (!groups.empty()) choose_example(groups.front(), contents);
        if (largest->unit != Unit::trial) contents.growing_part = find_growing_part(contents);
        for (Group& group : groups) {
            if (is_gained(group, *largest, bytes_per_unit))
                group.growth.per_unit = std::max(group.count, group.sampled_count) / period_;
            group.is_copied = is_copied(group, *largest, bytes_per_unit);
            if (group.is_copied)
                group.growth.per_unit = group.count * largest->blocks_per_unit / blocks_of(largest->site);
        }
        contents.tallies = make_tallies(groups, largest->unit);
        for (Group& group : groups) {
            if (contents.objects.size() == max_objects) break;
            group.growth.bytes_per_unit =
                total_bytes_ > 0 ? pile.share * bytes_per_unit * group.bytes / total_bytes_ : 0;
            contents.objects.push_back(std::move(group.growth));
        }
        count_autograd(contents);
        return contents;
    }

private:
    const std::string& type_name(NodeId node) {
        const auto [place, is_new] = type_names_.try_emplace(graph_.nodes[node].type);
        if (is_new) place->second = graph_.type_name(place->first);
        return place->second;
    }

    // Bytes are counted with the nearest object above them that has the highest significance to a reader.
    int significance(NodeId node) {
        if (graph_.is_block(node))
            return type_name(node).empty() || type_name(node).starts_with("std::") ? 0 : 1;
        return graph_.is_plain(graph_.nodes[node].type) ? 2 : 3;
    }

    void add_members(const Pile& pile) {
        std::unordered_map<NodeId, std::size_t> positions;
        for (const NodeId node : pile.nodes) {
            const std::size_t position = members_.size();
            Member member{node, node, position, position};
            if (const auto parent = positions.find(forest_.parent(node)); parent != positions.end()) {
                const Member& above = members_[parent->second];
                member.entry = above.entry;
                member.parent = parent->second;
                member.is_autograd = above.is_autograd;
                const NodeId whole = members_[above.counted_with].node;
                const bool is_local_shard = graph_.name_of(forest_.arc_to(node)) == "_local_tensor";
                const bool is_saved = above.is_autograd && graph_.kind(whole) == Kind::tensor;
                member.is_saved =
                    is_saved || above.is_saved ||
                    (graph_.is_block(above.node) && graph_.nodes[whole].type == graph_.nodes[node].type);
                if (is_local_shard || is_saved || significance(node) < significance(whole))
                    member.counted_with = above.counted_with;
            }
            member.is_autograd |= is_autograd_node(node);
            positions.emplace(node, position);
            members_.push_back(member);
        }
    }

    bool is_autograd_node(NodeId node) {
        return graph_.is_block(node) && type_name(node).starts_with("torch::autograd::") &&
               !type_name(node).ends_with("Meta");
    }

    // A member with no growing site, as from a free list, takes the age of its contents, or of its holder.
    void add_bytes(const std::unordered_set<SiteId>& sites) {
        for (Member& member : members_) {
            const Node& node = graph_.nodes[member.node];
            if (!sites.contains(node.site)) continue;
            member.age = member.latest = ages_.of(node.birth);
            members_[member.counted_with].bytes += node.bytes();
            total_bytes_ += node.bytes();
            if (member.is_autograd) autograd_bytes_ += node.bytes();
        }
        for (std::size_t i = members_.size(); i-- > 0;) {
            Member& parent = members_[members_[i].parent];
            parent.latest = std::max(parent.latest, members_[i].latest);
            if (!sites.contains(graph_.nodes[parent.node].site))
                parent.age = std::min(parent.age, members_[i].age);
        }
        for (Member& member : members_) {
            if (member.age == no_age) member.age = members_[member.parent].age;
        }
    }

    // A trial is noticed a little after its outermost objects are made.
    void move_into_their_trials() {
        for (Member& member : members_) {
            if (member.latest == member.age + 1) member.age = member.latest;
        }
    }

    // Whole units only: not the one that is running, nor the oldest, which tracing may have begun in.
    void choose_period() {
        constexpr std::size_t enough_ages = 4;
        std::set<float> ages;
        for (const Member& member : members_) {
            if (member.age < ages_.now()) ages.insert(member.age);
        }
        if (ages.size() >= enough_ages) ages.erase(ages.begin());
        first_age_ = ages.empty() ? ages_.now() : *ages.begin();
        end_age_ = ages_.now();
        period_ = ages.empty() ? 1 : end_age_ - first_age_;
    }

    // A graph comes at any point between two rises, and may put some entries into another pile. The blocks of
    // a site whose rate is known tell how many units the counted members stand for.
    void correct_period(const Growth& growth) {
        constexpr double tolerance = 0.1;
        constexpr double min_correction = 0.5;  // Beyond these, the pile is not what the site gains.
        constexpr double max_correction = 4;
        double blocks = 0;
        double bytes = 0;
        float first = no_age;  // Its stack may have changed to this one after a few steps.
        float last = 0;
        for (const Member& member : members_) {
            const Node& node = graph_.nodes[member.node];
            if (node.site != growth.site || !is_counted(member)) continue;
            if (node.weight != 1) return;
            ++blocks;
            bytes += node.bytes();
            first = std::min(first, member.age);
            last = std::max(last, member.age);
        }
        if (blocks == 0 || growth.blocks_per_unit <= 0 || first >= ages_.now()) return;
        const double period = blocks / growth.blocks_per_unit;
        // Free lists make the count of blocks inexact, and ragged sizes the bytes. Both must agree.
        if (std::abs(period * growth.bytes_per_unit - bytes) > tolerance * bytes) return;
        const double error = period / (ages_.now() - first);
        if (error < min_correction || error > max_correction || std::abs(error - 1) <= tolerance) return;
        first_age_ = first;
        period_ = period;
        // A variable may still have the newest of these blocks, while their wrappers are in the pile.
        const auto before_next = static_cast<float>(first + period * (1 - 0.5 / blocks));
        end_age_ = std::min(end_age_, std::max(before_next, std::nextafter(last, no_age)));
    }

    // Objects of one age are not piling up if others below them are, or if they have replaced smaller ones.
    [[nodiscard]] bool is_gained(const Group& group, const Growth& growth, double bytes_per_unit) const {
        constexpr double min_units_of_rebuilt = 3;  // It is as large as the growth of several units.
        const auto [oldest, newest] = std::ranges::minmax(group.members, {}, &Member::age);
        const auto is_added_to = [&](const Member* member) {
            return growth.unit == Unit::step && member->latest > member->age + 1 &&
                   member->latest + 1 >= ages_.now();
        };
        if (std::ranges::all_of(group.members, is_added_to)) return false;
        if (oldest->age != newest->age) return true;
        const bool is_rebuilt = (growth.blocks_per_unit <= 0 || ages_.is_recent(oldest->age)) &&
                                group.bytes >= min_units_of_rebuilt * bytes_per_unit;
        return oldest->latest <= oldest->age + 1 && !is_rebuilt;
    }

    // A container that gains may have all its items made anew in each step. Its site still gains blocks.
    [[nodiscard]] bool is_copied(const Group& group, const Growth& growth, double bytes_per_unit) const {
        constexpr double min_units = 3;
        const auto [oldest, newest] = std::ranges::minmax(group.members, {}, &Member::age);
        return oldest->age == newest->age && autograd_bytes_ == 0 && growth.blocks_per_unit > 0 &&
               growth.unit != Unit::trial && group.count >= min_units && group.bytes > 0 &&
               total_bytes_ >= min_units * bytes_per_unit;
    }

    [[nodiscard]] double blocks_of(SiteId site) const {
        double blocks = 0;
        for (const Node& node : graph_.nodes) blocks += node.site == site ? node.weight : 0;
        return std::max(blocks, 1.0);
    }

    [[nodiscard]] bool is_counted(const Member& member) const {
        return member.age == first_age_ || (member.age > first_age_ && member.age < end_age_);
    }

    // Tensors of one type are told apart by the forms that have the most bytes.
    std::unordered_map<NodeId, std::string> choose_tensor_forms() const {
        std::unordered_map<NodeId, std::string> forms;
        std::map<std::string, double> bytes;
        for (const Member& member : members_) {
            const auto tensor = tensors_.describe(member.node);
            if (tensor) bytes[forms[member.node] = form_of(*tensor)] += member.bytes;
        }
        std::vector<std::pair<std::string, double>> ranked(bytes.begin(), bytes.end());
        std::ranges::stable_sort(ranked, std::greater{}, &std::pair<std::string, double>::second);
        for (std::size_t i = max_tensor_forms; i < ranked.size(); ++i) bytes.erase(ranked[i].first);
        std::erase_if(forms, [&](const auto& form) { return !bytes.contains(form.second); });
        return forms;
    }

    std::vector<Group> make_groups() {
        const auto forms = choose_tensor_forms();
        std::map<std::pair<std::string_view, std::string_view>, Group> by_form;
        for (const Member& member : members_) {
            if (significance(member.node) == 0 ||
                (member.is_saved && graph_.kind(member.node) == Kind::tensor))
                continue;
            const auto form = forms.find(member.node);
            Group& group =
                by_form[{type_name(member.node), form != forms.end() ? form->second : std::string_view{}}];
            group.bytes += member.bytes;
            if (!is_counted(member)) continue;
            if (group.members.empty()) group.growth.type = type_name(member.node);
            if (group.members.empty() && form != forms.end())
                group.growth.tensor = tensors_.describe(member.node);
            group.members.push_back(&member);
            group.count += 1;
            if (graph_.nodes[member.node].site != 0) group.sampled_count += graph_.nodes[member.node].weight;
        }
        std::vector<Group> groups;
        for (auto& [form, group] : by_form) {
            if (!group.members.empty()) groups.push_back(std::move(group));
        }
        const auto rank = [&](const Group& group) {
            constexpr double notable_share = 0.05;
            const bool is_notable = group.bytes >= notable_share * total_bytes_;
            return std::tuple(is_notable ? significance(group.members.front()->node) : 0, group.bytes,
                              group.count);
        };
        std::ranges::stable_sort(groups, std::greater{}, rank);
        return groups;
    }

    std::map<std::string, Tally> make_tallies(std::span<const Group> groups, Unit unit) const {
        std::map<std::string, std::vector<const Group*>> by_type;
        for (const Group& group : groups) {
            if (group.growth.per_unit > 0) by_type[group.growth.type].push_back(&group);
        }
        std::map<std::string, Tally> tallies;
        for (const auto& [type, own] : by_type) {
            double mean = 0;
            std::vector<float> ages;
            std::vector<TensorInfo> tensors;
            for (const Group* group : own) {
                mean += group->growth.per_unit;
                for (const Member* member : group->members) {
                    if (unit != Unit::second && !group->is_copied && group->sampled_count <= group->count)
                        ages.push_back(member->age);
                    if (auto tensor = tensors_.describe(member->node)) tensors.push_back(std::move(*tensor));
                }
            }
            Tally& tally = tallies[type] = count_by_age(ages, mean);
            tally.type = type;
            add_shapes(tally, tensors);
        }
        return tallies;
    }

    // The first member on the way to the example that has few of the ages, if its entry has most of all.
    [[nodiscard]] NodeId find_growing_part(const PileContents& contents) const {
        constexpr std::size_t min_ages = 4;
        constexpr double min_share = 2.0 / 3;
        std::set<float> ages;
        double bytes = 0;
        std::vector<float> oldest(members_.size(), no_age);
        for (std::size_t i = members_.size(); i-- > 0;) {
            const Member& member = members_[i];
            if (member.entry != contents.example_entry) continue;
            if (member.bytes > 0) {
                oldest[i] = std::min(oldest[i], member.age);
                ages.insert(member.age);
            }
            oldest[member.parent] = std::min(oldest[member.parent], oldest[i]);
            bytes += member.bytes;
        }
        if (ages.size() < min_ages || bytes < min_share * total_bytes_) return 0;
        std::size_t part = std::ranges::find(members_, contents.example, &Member::node) - members_.begin();
        for (; part < members_.size() && members_[part].parent != part; part = members_[part].parent) {
            const std::size_t parent = members_[part].parent;
            if (members_[parent].latest - oldest[parent] > (*ages.rbegin() - *ages.begin()) / 2)
                return members_[part].node;
        }
        return 0;
    }

    void choose_example(const Group& group, PileContents& contents) const {
        const auto has_bytes = [](const Member* member) { return member->bytes > 0; };
        std::vector<const Member*> members = group.members;
        if (std::ranges::any_of(members, has_bytes)) std::erase_if(members, std::not_fn(has_bytes));
        std::ranges::stable_sort(members, {}, &Member::age);
        const Member* example = members[(members.size() - 1) / 2];
        // The way through an autograd graph to what it has saved adds nothing to a path from a root.
        const bool is_rooted = forest_.kind(example->node) == HolderKind::python;
        while (is_rooted && example->node != example->entry && members_[example->parent].is_autograd)
            example = &members_[example->parent];
        contents.example = example->node;
        contents.example_entry = example->entry;
    }

    void count_autograd(PileContents& contents) {
        contents.autograd_share = total_bytes_ > 0 ? autograd_bytes_ / total_bytes_ : 0;
        for (const Member& member : members_) {
            if (is_counted(member) && is_autograd_node(member.node)) contents.autograd_nodes += 1 / period_;
        }
    }

    const Graph& graph_;
    const Forest& forest_;
    const Tensors& tensors_;
    const Ages& ages_;
    std::unordered_map<TypeId, std::string> type_names_;
    std::vector<Member> members_;  // Parents first.
    double total_bytes_ = 0;
    double autograd_bytes_ = 0;
    double period_ = 1;
    float first_age_ = 0;
    float end_age_ = 0;
};

}  // namespace

PileContents find_contents(const Ownership& owners, const Ages& ages, const Pile& pile,
                           std::span<const Growth> growths) {
    return Counter(owners, ages).count(pile, growths);
}

}  // namespace stepleak::analyzer
