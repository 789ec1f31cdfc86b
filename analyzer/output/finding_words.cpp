#include "output/finding_words.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "output/accounts_text.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

struct HoldWords {
    Hold hold;
    std::string_view detail;  // `{}` stands for the library.
    std::string_view advice;  // `{}` stands for the container.
};

constexpr std::string_view native_advice =
    "native code keeps these: look for a call that closes, waits for or destroys what the allocating line "
    "makes";

constexpr auto hold_words = std::to_array<HoldWords>({
    {Hold::unknown, "", ""},
    {Hold::container, "",
     "stop adding to {}, empty it when you are done, or keep less of each item; gc.collect() will not help"},
    {Hold::rebuilt, "",
     "this line makes it anew and larger, as concatenating does: write the parts out, or keep only the "
     "latest; if its size is meant to rise for a while, run past that"},
    {Hold::chain, "a chain, in which each link keeps the next",
     "cut the chain where the path repeats: keep only what you need of the link before, or refer to it "
     "weakly; gc.collect() will not help"},
    {Hold::unreturned_calls, "in calls that have not returned",
     "let the threads that run this function end, or replace its recursion with a loop; gc.collect() will "
     "not help"},
    {Hold::cycle, "garbage that waits for a collection",
     "break the cycle when you are done with the object, or call gc.collect() after dropping it"},
    {Hold::hidden_reference, "by a reference that Python cannot see",
     "drop or reset the last Python object on the path before the native ones; gc.collect() will not help"},
    {Hold::static_data, "reached from the static data of {}", native_advice},
    {Hold::static_data_to_newest, "reached from the static data of {}, which may only remember the newest",
     native_advice},
    {Hold::native_pointer, "native memory points to it", native_advice},
    {Hold::unaccounted_references, "it has references that no Python object accounts for", native_advice},
    {Hold::native_blocks, "", native_advice},
    {Hold::lost_cycle, "a cycle through native code that nothing else points to",
     "the collector cannot see this cycle, so gc.collect() will not help: avoid the call that makes it, or "
     "update its library"},
    {Hold::lost_object, "its reference count is above zero, but nothing in the process points to it",
     "native code lost a reference, most likely in the allocating function: update or fix that library; "
     "gc.collect() will not help"},
    {Hold::lost_block, "nothing in the process points to it",
     "if the allocating call returns a pointer or a handle, keep it and free it; otherwise the library lost "
     "it: update or fix that library"},
});

struct DriftWords {
    DriftKind kind;
    std::string_view summary;  // Where it has a site.
    std::string_view advice;
};

constexpr auto drift_words = std::to_array<DriftWords>({
    {DriftKind::copy_on_write, "Forked workers copy the pages of the objects that they read",
     "keep the data in one NumPy array, tensor or Arrow table, and not as many Python objects: reading an "
     "object writes to its page"},
    {DriftKind::first_touch, "A block that was allocated earlier is being filled",
     "make the block smaller, or map a file in its place"},
    {DriftKind::unrecorded, "A child that runs without stepleak keeps growing",
     "let the child keep LD_PRELOAD and the STEPLEAK_ variables, to see its lines"},
    {DriftKind::step_peak,
     "Each step takes more device memory than the last, and PyTorch's cache grows with it",
     "cap the size of the batch or the sequence; if it is meant to rise for a while, run past that"},
    {DriftKind::descriptors, "Open files pile up",
     "close what this line opens, with a `with` block or os.close()"},
    {DriftKind::threads, "Threads pile up",
     "let the threads that this line starts end, and join them; or use a pool"},
    {DriftKind::processes, "Child processes pile up",
     "end the processes that this line starts, and wait for them; or use a pool"},
    {DriftKind::heap_slack, "",
     "preload jemalloc, or set MALLOC_MMAP_THRESHOLD_=65536, so that free space is given back"},
    {DriftKind::resident, "", "look for the causes named above, or raise max-unexplained"},
});

// The last row stands for all other kinds.
const DriftWords& words_for(DriftKind kind) {
    return *std::ranges::find(drift_words.begin(), drift_words.end() - 1, kind, &DriftWords::kind);
}

std::string_view advice_for_count(Resource resource) {
    if (resource.kind == Resource::Kind::descriptors) return words_for(DriftKind::descriptors).advice;
    return words_for(resource.kind == Resource::Kind::threads ? DriftKind::threads : DriftKind::processes)
        .advice;
}

const HoldWords& words_for(Hold hold) { return *std::ranges::find(hold_words, hold, &HoldWords::hold); }

// The last name on the way to it, as the code spells it: "Net.outputs", "history" or "__main__.log".
std::string container_in_words(const Holder& holder) {
    using Step = PathStep::Kind;
    const HolderPath& way = holder.way;
    for (std::size_t i = way.size(); i-- > 1;) {
        if (way[i].kind == Step::variable) return way[i].name;
        // A variable whose name was not recorded shows only as its namespace.
        if (way[i].kind == Step::repeats || way[i].kind == Step::shortened ||
            way[i] == PathStep{Step::attribute, "__dict__"})
            return "it";
        if (way[i].kind == Step::attribute) return joined(step_labels(std::span(way).subspan(i - 1, 2)), "");
    }
    return holder.starts_at_module ? way.front().name : "it";
}

std::string general_advice(const Holder& holder) {
    const HolderPath& way = holder.way;
    if (holder.remedy == Hold::cycle && way.size() >= 3 && way[1].kind == PathStep::Kind::attribute &&
        way[1].name != "__dict__") {
        return fmt::format(
            "break the cycle: delete {}.{} when you are done with it, or make the way back a weak reference; "
            "gc.collect() frees it too",
            way[0].name, way[1].name);
    }
    return fmt::format(fmt::runtime(words_for(holder.remedy).advice), container_in_words(holder));
}

// How many steps or trials it takes to gain a whole number of objects.
double period_of(double per_unit) {
    constexpr double most_objects = 4;
    constexpr double tolerance = 0.1;
    if (per_unit <= 0 || per_unit >= 1) return 1;
    for (double objects = 1;; ++objects) {
        const double period = std::round(objects / per_unit);
        if (std::abs(period * per_unit / objects - 1) <= tolerance || objects == most_objects) return period;
    }
}

std::string period_in_words(double period, Unit unit) {
    return period == 1 ? fmt::format("per {}", name_of(unit))
                       : "every " + count_in_words(period, name_of(unit));
}

// "80 DTensorSpec" or "2.4 Tensor"
std::string amount(double count, std::string_view type) {
    constexpr double near_whole = 0.1;
    type.remove_prefix(type.find_last_of(".:") + 1);
    const bool is_whole = count >= 10 || (count >= 0.5 && std::abs(count - std::round(count)) < near_whole);
    if (type == "bytes") type = is_whole && count < 1.5 ? "bytes object" : "bytes objects";
    if (is_whole) return fmt::format("{:.0f} {}", count, type);
    return fmt::format("{:.2g} {}", count, type);
}

double gained_in(double period, const ObjectGrowth& object) {
    const double count = object.per_unit * period;
    return object.per_unit < 1 ? std::max(std::round(count), 1.0) : count;
}

std::string object_in_words(const ObjectGrowth& object, double period) {
    const std::string words = amount(gained_in(period, object), object.type);
    return object.tensor ? fmt::format("{} ({})", words, tensor_in_words(*object.tensor)) : words;
}

std::string gain_in_words(const Kept& kept, Unit unit) {
    using Form = Kept::Form;
    const double period = std::max(period_of(kept.object.per_unit), period_of(kept.whole.per_unit));
    const std::string objects = object_in_words(kept.object, period);
    const std::string per_unit = period_in_words(period, unit);
    switch (kept.form) {
        case Form::objects:
            return fmt::format("Keeps {} {}", objects, per_unit);
        case Form::objects_in_whole:
            return fmt::format("Keeps {} {}, with {}", object_in_words(kept.whole, period), per_unit,
                               objects);
        case Form::objects_in_cycle:
            return fmt::format("Each {} waits in a reference cycle, which keeps {} {}", kept.owner, objects,
                               per_unit);
        case Form::objects_of_lost:
            return fmt::format("Ownerless {} objects keep {} {}", kept.owner, objects, per_unit);
        case Form::one_object:
            return fmt::format("One {} keeps more memory in each {}", kept.owner, name_of(unit));
        case Form::graph_of_one_tensor:
            return fmt::format("One tensor pins an autograd graph that gains {} per {}",
                               amount(kept.pinned, "nodes"), name_of(unit));
        case Form::graphs_of_tensors:
            return fmt::format("Tensors pin autograd graphs that gain {} per {}",
                               amount(kept.pinned, "nodes"), name_of(unit));
        default:
            return "Native memory is never freed";
    }
}

bool is_one_buffer(const Finding& finding) {
    return finding.site_count == 1 &&
           finding.sites.front().blocks_per_unit * (finding.to - finding.from) < 1.5;
}

// One for each topic.
struct Summary {
    const Finding& finding;

    std::string operator()(std::monostate /*blocks*/) const {
        const Site& site = finding.sites.front();
        if (site.domain.contents() == Contents::items) return site.domain.block_words() + " pile up";
        const std::string& blocks = site.domain.block_words();
        if (site.frames.empty()) return blocks + " pile up that were given no stack";
        if (is_one_buffer(finding)) return "A buffer keeps growing";
        if (site.blocks_per_unit <= 0 || site.bytes_per_unit <= 0) return blocks + " keep growing";
        return fmt::format("{} pile up, about {} each", blocks,
                           size_in_words(site.bytes_per_unit / site.blocks_per_unit *
                                         finding.live_per_unit() / finding.bytes_per_unit));
    }

    std::string operator()(const Kept& kept) const {
        std::string text = gain_in_words(kept, finding.unit);
        if (kept.pins == Kept::Pins::autograd_graph) text += ", each pinning its autograd graph";
        if (kept.pins == Kept::Pins::storage)
            text += ", each a view that pins a storage of " + size_in_words(kept.pinned);
        if (kept.pins == Kept::Pins::base_array) text += ", through views that pin their base arrays";
        return text;
    }

    std::string operator()(const Rule* rule) const {
        return rule->is_bounded() ? fmt::format("{} is still filling", rule->keeper)
                                  : std::string(rule->summary);
    }

    std::string operator()(const Communicators& each) const {
        std::vector<std::string> parts;
        for (const auto& [bytes, kind] : {std::pair{each.device, "device"},
                                          {each.pinned, "pinned"},
                                          {each.mapped, "mapped"},
                                          {each.heap, "heap"}}) {
            if (bytes > 0) parts.push_back(fmt::format("{} {}", size_in_words(bytes), kind));
        }
        const bool is_rare = each.per_unit <= 0.75;
        return fmt::format("{} {}, created and kept: {} each",
                           count_in_words(is_rare ? 1 : each.per_unit, "NCCL communicator"),
                           period_in_words(is_rare ? 1 / each.per_unit : 1, finding.unit),
                           joined(parts, ", "));
    }

    std::string operator()(Scattered /*all*/) const { return "Small growth on many lines"; }
    std::string operator()(Drift drift) const {
        drift.per_unit = drift.resource.is_counted() ? finding.count_per_unit() : finding.bytes_per_unit;
        if (finding.sites.empty()) return "Growth with no site: " + drift_in_words(drift);
        return std::string(words_for(drift.kind).summary);
    }

    std::string operator()(const Breach& breach) const {
        return fmt::format("The peak of {} is {}, over the ceiling of {}",
                           finding.domains.empty() ? "all memory" : finding.domains.front().memory_words(),
                           size_in_words(breach.bytes), size_in_words(breach.ceiling));
    }
};

}  // namespace

std::string summary_in_words(const Finding& finding) {
    std::string text = std::visit(Summary{finding}, finding.topic);
    if (finding.is_mostly_pinned)
        text +=
            fmt::format(", which pins {} of freed {}", rate_in_words(finding.pinned_per_unit, finding.unit),
                        finding.resource.device ? "cache" : "heap");
    if (finding.phase != Phase::whole_run)
        text += finding.phase == Phase::trial ? ", within a trial" : ", in the final evaluation";
    return text;
}

std::string end_in_words(const End& end) {
    const std::string size = size_in_words(end.bytes);
    switch (end.kind) {
        case End::Kind::container:
            return fmt::format("it stops at {}, when the container has its {}", size,
                               count_in_words(end.items, "item"));
        case End::Kind::optimizer_state:
            return fmt::format("it stops at {}, when all parameters have been used", size);
        case End::Kind::garbage:
            return fmt::format("it stays under about {}, since the collector takes it in time", size);
        case End::Kind::touched_block:
            return fmt::format("it stops at {}, the size of the block", size);
        default:
            return fmt::format("it stops at about {}, since its keys repeat", size);
    }
}

std::string advice_in_words(const Finding& finding) {
    if (finding.excuse && finding.excuse->kind == Excuse::Kind::bound_fits)
        return "nothing; a longer run would show it level off";
    if (const Rule* rule = finding.rule())
        return std::string(rule->is_bounded() ? "nothing; a longer run would show it level off"
                                              : rule->advice);
    if (finding.as<Communicators>() != nullptr) return std::string(rule_for(Sign::communicators)->advice);
    if (finding.resource.is_counted() && finding.sites.empty())
        return "see what they are while the job runs, with `lsof -p PID` for files and `pstree -p PID` for "
               "threads and children";
    // A kept object closes its file when it goes, but a thread or a child does not end.
    const bool goes_with_holder =
        finding.resource.kind == Resource::Kind::descriptors && finding.holder.kind == HolderKind::python;
    if (finding.resource.is_counted() && !goes_with_holder)
        return std::string(advice_for_count(finding.resource));
    if (const auto* drift = finding.as<Drift>()) return std::string(words_for(drift->kind).advice);
    if (finding.as<Breach>() != nullptr)
        return "`stepleak peak` shows what was live then; reduce that, or raise max-peak";
    if (finding.mechanism() == Mechanism::fragmentation &&
        finding.sites.front().domain.contents() == Contents::arrays)
        return "keep a number (tensor.item()) and not the tensor, or copy the values into one tensor that is "
               "made up front";
    if (finding.holder.remedy != Hold::unknown) return advice_in_words(finding.holder);
    if (finding.resource.kind == Resource::Kind::shared_memory)
        return "remove or unmap what this line creates once it has been read";
    if (finding.sites.front().frames.empty()) return "record again with --exact to find the line";
    return is_one_buffer(finding) ? "empty or bound the buffer that this line appends to"
                                  : "find what keeps the result of this line, and drop or free it";
}

std::string advice_in_words(const Holder& holder) {
    return fmt::format(fmt::runtime(holder.remedy_rule != nullptr ? holder.remedy_rule->advice : "{}"),
                       general_advice(holder));
}

std::string detail_in_words(const Holder& holder) {
    if (holder.rule != nullptr) return std::string(holder.rule->detail);
    std::string text = fmt::format(fmt::runtime(words_for(holder.hold).detail), holder.library);
    if (holder.hold == Hold::cycle && holder.way.size() >= 3)
        text += "; the cycle closes at " + path_label(std::span(holder.way).last(3));
    if (holder.pointer_in)
        text += fmt::format("{}the pointer is in a block from {}", text.empty() ? "" : "; ",
                            label_of(*holder.pointer_in));
    return text;
}

std::string holder_in_words(const Holder& holder) {
    const std::string detail = detail_in_words(holder);
    return fmt::format("{}{}{}", name_of(holder.kind), detail.empty() ? "" : ": ", detail);
}

std::string tensor_in_words(const TensorInfo& tensor) {
    std::string words =
        fmt::format("{} [{}] on {}", tensor.dtype, fmt::join(tensor.shape, ", "), tensor.device);
    if (tensor.placement.empty()) return words;
    words += ", " + tensor.placement;
    if (!tensor.mesh.empty()) words += " on a mesh of " + tensor.mesh;
    return fmt::format("{}, local shard {}", words, size_in_words(static_cast<double>(tensor.local_bytes)));
}

ExcuseWords excuse_in_words(const Finding& finding) {
    const auto& [where, reason, expires] = finding.excuse->suppression;
    switch (finding.excuse->kind) {
        case Excuse::Kind::suppressed:
            return {"suppressed",
                    fmt::format("{} ({}{}{})", reason, where, expires.empty() ? "" : ", until ", expires)};
        case Excuse::Kind::in_baseline:
            return {"baseline",
                    fmt::format("no worse than the baseline's {} per {}",
                                finding.excuse->is_count ? count_in_words(finding.excuse->baseline_rate, "")
                                                         : size_in_words(finding.excuse->baseline_rate),
                                name_of(finding.unit))};
        case Excuse::Kind::bound_fits:
            return {"bounded", end_in_words(finding.end.value_or(End{}))};
        case Excuse::Kind::bounded_store:
            return {"bounded", fmt::format("{}: {}", finding.rule()->keeper, finding.rule()->detail)};
        case Excuse::Kind::short_lived_process:
            return {"bounded", "it is freed when this short-lived process is replaced"};
        default:
            return {"note", "too few steps to tell it from warm-up"};
    }
}

}  // namespace stepleak::analyzer
