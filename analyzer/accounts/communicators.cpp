#include "accounts/communicators.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "accounts/records.hpp"
#include "model/user_code.hpp"
#include "render/words.hpp"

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
        if (process.site(growth.site)->domain != Domain::nccl) continue;
        if (largest == nullptr || growth.bytes_per_unit > largest->bytes_per_unit) largest = &growth;
    }
    if (largest == nullptr) return std::nullopt;
    Pile pile{largest->unit, 0, {}};
    int gained = 0;
    for (const CommunicatorRecord& record : read_communicators(process)) {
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
    const std::vector frames = process.frames_of(stack);
    return std::any_of(frames.begin(), frames.end(), [&](FrameId id) {
        const RawFrame& frame = process.frames.at(id);
        return frame.kind == FrameKind::python &&
               process.string(frame.file).ends_with("distributed_c10d.py") &&
               process.string(frame.function).find("group") != std::string_view::npos;
    });
}

std::string_view kind_in_words(const SiteHistory& site) {
    if (site.device) return "device";
    if (site.recorded_as == Domain::mmap) return "mapped";
    return site.recorded_as == Domain::nccl || site.recorded_as == Domain::pinned ? "pinned" : "heap";
}

std::string summarize(const Process& process, std::span<const Growth> growths, const Cause& cause,
                      const Pile& pile) {
    std::map<std::string_view, double> kinds;
    for (const std::size_t index : cause.growths) {
        kinds[kind_in_words(*process.site(growths[index].site))] += growths[index].bytes_per_unit;
    }
    std::vector<std::string> parts;
    for (const std::string_view kind : {"device", "pinned", "mapped", "heap"}) {
        if (kinds[kind] > 0)
            parts.push_back(fmt::format("{} {}", size_in_words(kinds[kind] / pile.per_unit), kind));
    }
    const std::string how_many =
        pile.per_unit > 0.75
            ? fmt::format("{} per {}", count_in_words(pile.per_unit, "NCCL communicator"), name_of(pile.unit))
            : fmt::format("1 NCCL communicator every {}",
                          count_in_words(1 / pile.per_unit, name_of(pile.unit)));
    return fmt::format("{}, created and kept: {} each", how_many, joined(parts, ", "));
}

// A cause that shares a site with the communicators is about their group, and knows its holder.
void absorb_causes(std::vector<Cause>& causes, std::set<std::size_t>& members, Cause& whole) {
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

void gather_communicators(const Process& process, const Timeline& timeline, std::span<const Growth> growths,
                          Explanation& explanation) {
    UserLines lines(process);
    const std::optional<Pile> pile = find_pile(process, timeline, growths, lines);
    if (!pile) return;
    std::set<std::size_t> members;
    for (std::size_t index = 0; index < growths.size(); ++index) {
        const SiteHistory& site = *process.site(growths[index].site);
        const bool is_tensor = site.domain == Domain::cuda_tensor || site.domain == Domain::cpu_tensor;
        const bool belongs = site.domain == Domain::nccl || makes_process_group(process, site.stack) ||
                             (!is_tensor && pile->lines.contains(lines.line(site.stack)));
        if (belongs && growths[index].unit == pile->unit) members.insert(index);
    }
    Cause cause;
    cause.objects.push_back({"ncclComm", pile->per_unit, 0, std::nullopt});
    absorb_causes(explanation.causes, members, cause);
    cause.growths.assign(members.begin(), members.end());
    for (const std::size_t index : members) {
        const Growth& growth = growths[index];
        if (process.site(growth.site)->domain == Domain::nccl)
            cause.objects[0].bytes_per_unit += growth.bytes_per_unit;
    }
    cause.summary = summarize(process, growths, cause, *pile);
    cause.advice =
        "create the group once and reuse it, or end it with dist.destroy_process_group(group) or "
        "ncclCommDestroy";
    explanation.causes.push_back(std::move(cause));
}

}  // namespace stepleak::analyzer
