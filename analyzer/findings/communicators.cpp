#include "findings/communicators.hpp"

#include <algorithm>
#include <set>

#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

struct Pile {
    Unit unit = Unit::step;
    double per_unit = 0;
    std::set<FrameId> lines;  // Where they were created.
};

// Counts the communicators over the stretch in which NCCL's largest site grows.
std::optional<Pile> find_pile(const Process& process, const Timeline& timeline,
                              std::span<const Growth> growths, UserLines& lines) {
    const Growth* largest = nullptr;
    for (const Growth& growth : growths) {
        if (!process.site(growth.site)->pool.holds(Contents::communication)) continue;
        if (largest == nullptr || growth.bytes_per_unit > largest->bytes_per_unit) largest = &growth;
    }
    if (largest == nullptr) return std::nullopt;
    Pile pile{largest->unit, 0, {}};
    int gained = 0;
    for (const CommunicatorRecord& record : process.communicators) {
        if (record.snapshot <= largest->first || record.snapshot > largest->last) continue;
        const bool is_new = record.event == format::CommunicatorEvent::created;
        gained += is_new ? 1 : -1;
        const SiteHistory* site = process.site(record.site);
        if (is_new && site != nullptr) pile.lines.insert(lines.line(site->stack));
    }
    const double units = timeline.position(process, pile.unit, largest->last) -
                         timeline.position(process, pile.unit, largest->first);
    if (gained < (pile.unit == Unit::trial ? 1 : 2) || units <= 0) return std::nullopt;
    pile.per_unit = gained / units;
    return pile;
}

// PyTorch makes a group on one line, and its communicator on the line of its first collective.
bool makes_process_group(const Process& process, StackId stack) {
    const auto& patterns = rule_for(Sign::communicators)->patterns;
    const std::vector frames = process.frames_of(stack);
    return std::any_of(frames.begin(), frames.end(), [&](FrameId id) {
        const RawFrame& frame = process.frames.at(id);
        return frame.kind == FrameKind::python && process.string(frame.file).ends_with(patterns[0]) &&
               process.string(frame.function).find(patterns[1]) != std::string_view::npos;
    });
}

double& part_for(const SiteHistory& site, Communicators& each) {
    if (site.pool.resource.device) return each.device;
    if (site.recorded_as == Contents::mappings) return each.mapped;
    return site.recorded_as == Contents::communication || site.recorded_as == Contents::buffers ? each.pinned
                                                                                                : each.heap;
}

// A cause that shares a site with the communicators is about their group, and knows its holder.
void absorb_causes(std::vector<Draft>& causes, std::set<std::size_t>& members, Cause& whole) {
    std::erase_if(causes, [&](Cause& cause) {
        const auto is_member = [&](std::size_t index) { return members.contains(index); };
        if (std::none_of(cause.growths.begin(), cause.growths.end(), is_member)) return false;
        members.insert(cause.growths.begin(), cause.growths.end());
        const auto rank = [](HolderKind kind) {
            return kind == HolderKind::python ? 2 : int{kind != HolderKind::unknown};
        };
        if (rank(cause.holder.kind) > rank(whole.holder.kind)) whole.holder = std::move(cause.holder);
        whole.objects.insert(whole.objects.end(), cause.objects.begin(), cause.objects.end());
        return true;
    });
}

}  // namespace

void gather_communicators(const Subject& subject, std::span<const Growth> growths,
                          std::vector<Draft>& causes) {
    const Process& process = subject.process;
    UserLines& lines = subject.lines;
    const std::optional<Pile> pile = find_pile(process, subject.timeline, growths, lines);
    if (!pile) return;
    std::set<std::size_t> members;
    for (std::size_t index = 0; index < growths.size(); ++index) {
        const SiteHistory& site = *process.site(growths[index].site);
        const bool belongs =
            site.pool.holds(Contents::communication) || makes_process_group(process, site.stack) ||
            (!site.pool.holds(Contents::arrays) && pile->lines.contains(lines.line(site.stack)));
        if (belongs && growths[index].unit == pile->unit) members.insert(index);
    }
    Draft cause;
    cause.objects.push_back({"ncclComm", pile->per_unit, 0, std::nullopt});
    absorb_causes(causes, members, cause);
    cause.growths.assign(members.begin(), members.end());
    Communicators each{pile->per_unit};
    for (const std::size_t index : members) {
        const Growth& growth = growths[index];
        const SiteHistory& site = *process.site(growth.site);
        if (site.pool.holds(Contents::communication))
            cause.objects[0].bytes_per_unit += growth.bytes_per_unit;
        part_for(site, each) += growth.bytes_per_unit / pile->per_unit;
    }
    cause.topic = each;
    causes.push_back(std::move(cause));
}

}  // namespace stepleak::analyzer
