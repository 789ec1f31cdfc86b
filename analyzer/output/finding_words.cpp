#include "output/finding_words.hpp"

#include <fmt/core.h>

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
};

constexpr auto hold_words = std::to_array<HoldWords>({
    {Hold::dropped_since, "it grew while in use, and has been dropped since"},
    {Hold::chain, "a chain, in which each link keeps the next"},
    {Hold::unreturned_calls, "in calls that have not returned"},
    {Hold::cycle, "garbage that waits for a collection"},
    {Hold::hidden_reference, "by a reference that Python cannot see"},
    {Hold::static_data, "reached from the static data of {}"},
    {Hold::static_data_to_newest, "reached from the static data of {}, which may only remember the newest"},
    {Hold::native_pointer, "native memory points to it"},
    {Hold::unaccounted_references, "it has references that no Python object accounts for"},
    {Hold::lost_cycle, "a cycle through native code that nothing else points to"},
    {Hold::lost_object, "its reference count is above zero, but nothing in the process points to it"},
    {Hold::lost_block, "nothing in the process points to it"},
});

// For a drift with a site.
std::string_view summary_of(DriftKind kind) {
    switch (kind) {
        case DriftKind::copy_on_write:
            return "Forked workers copy the pages of the objects that they read";
        case DriftKind::first_touch:
            return "A block that was allocated earlier is being filled";
        case DriftKind::unrecorded:
            return "A child that runs without stepleak keeps growing";
        case DriftKind::step_peak:
            return "Each step takes more device memory than the last, and PyTorch's cache grows with it";
        case DriftKind::descriptors:
            return "Open files pile up";
        case DriftKind::threads:
            return "Threads pile up";
        case DriftKind::processes:
            return "Child processes pile up";
        default:
            return "";
    }
}

std::string period_in_words(double period, Unit unit) {
    return period == 1 ? fmt::format("per {}", name_of(unit))
                       : "every " + count_in_words(period, name_of(unit));
}

// Things are whole, so a mean is "about 4", "1 or 2", or 1 in so many units.
struct Count {
    std::string number;
    double period = 1;

    explicit Count(const Tally& tally) : number(count_in_words(tally.count, "")), period(tally.period) {
        constexpr double near_whole = 0.2;
        if (tally.is_exact) return;
        const double mean = std::max(tally.count, 1e-9);
        const double grain = std::pow(10, std::max(std::floor(std::log10(mean)) - 1, 0.0));
        if (mean < 1 - near_whole) period = std::max(std::round(1 / mean), 1.0);
        number = "about " + count_in_words(std::max(std::round(mean / grain) * grain, 1.0), "");
        if (mean > 1 && mean < 10 && std::abs(mean - std::round(mean)) > near_whole)
            number = fmt::format("{:.0f} or {:.0f}", std::floor(mean), std::ceil(mean));
    }

    [[nodiscard]] bool is_one() const { return number == "1" || number == "about 1"; }
};

// "80 DTensorSpec", or "1 Tensor (float32 [*, 256] on cpu)"
std::string objects_in_words(const Tally& tally) {
    const Count count(tally);
    std::string_view type = tally.type;
    type.remove_prefix(type.find_last_of(".:") + 1);
    if (type == "bytes") type = count.is_one() ? "bytes object" : "bytes objects";
    if (type == "nodes" && count.is_one()) type = "node";
    std::string words = fmt::format("{} {}", count.number, type);
    if (!tally.tensor) return words;
    const std::string shapes = tally.shapes > 1 ? "several shapes, the largest " : "";
    return fmt::format("{} ({}{})", words, shapes, tensor_in_words(*tally.tensor));
}

std::string tally_in_words(const Tally& tally, Unit unit) {
    return fmt::format("{} {}", objects_in_words(tally), period_in_words(Count(tally).period, unit));
}

std::string gain_in_words(const Kept& kept, Unit unit) {
    using Form = Kept::Form;
    const std::string objects = tally_in_words(kept.object, unit);
    const std::string nodes = tally_in_words({.type = "nodes", .count = kept.pinned}, unit);
    switch (kept.form) {
        case Form::objects:
            return "Keeps " + objects;
        case Form::objects_in_whole:
            return fmt::format("Keeps {}, with {}", tally_in_words(kept.whole, unit),
                               Count(kept.whole).period == Count(kept.object).period
                                   ? objects_in_words(kept.object)
                                   : objects);
        case Form::objects_in_cycle:
            return fmt::format("Each {} waits in a reference cycle, which keeps {}", kept.owner, objects);
        case Form::objects_of_lost:
            return fmt::format("Ownerless {} objects keep {}", kept.owner, objects);
        case Form::one_object:
            return fmt::format("One {} keeps more memory in each {}", kept.owner, name_of(unit));
        case Form::graph_of_one_tensor:
            return "One tensor pins an autograd graph that gains " + nodes;
        default:
            return "Tensors pin autograd graphs that gain " + nodes;
    }
}

// One for each topic.
struct Summary {
    const Finding& finding;

    std::string operator()(std::monostate /*blocks*/) const {
        const Site& site = finding.sites.front();
        if (site.domain.contents() == Contents::items) return site.domain.block_words() + " pile up";
        const std::string& blocks = site.domain.block_words();
        if (site.frames.empty()) return blocks + " pile up that were given no stack";
        if (finding.is_one_buffer()) return "A buffer keeps growing";
        if (site.blocks_per_unit <= 0 || site.bytes_per_unit <= 0) return blocks + " keep growing";
        const std::string_view verb = finding.holder.kind == HolderKind::lost ? "are never freed" : "pile up";
        // Several blocks of one line may differ in size, and then their mean is the size of none.
        constexpr double several = 1.2;
        const double bytes = site.bytes_per_unit * finding.live_per_unit() / finding.bytes_per_unit;
        const double count = site.blocks_per_unit * finding.worst_rate() / finding.bytes_per_unit;
        if (finding.unit == Unit::second || count >= several)
            return fmt::format("{} {}, {} per {}", blocks, verb, Count({.count = count}).number,
                               name_of(finding.unit));
        return fmt::format("{} {}, about {} each", blocks, verb, size_in_words(bytes / site.blocks_per_unit));
    }

    std::string operator()(const Kept& kept) const {
        std::string text = gain_in_words(kept, finding.unit);
        if (kept.pins == Kept::Pins::autograd_graph) text += ", each pinning its autograd graph";
        if (kept.pins == Kept::Pins::storage)
            text += ", each a view that pins a storage of " + size_in_words(kept.pinned);
        if (kept.pins == Kept::Pins::base_array) text += ", through views that pin their base arrays";
        return finding.shares.size() > 1 ? text + ", in each process" : text;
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

    std::string operator()(const Recompilation& again) const {
        return fmt::format(
            fmt::runtime(again.rule->summary),
            fmt::arg("function", again.function.empty() ? "A function" : again.function + "()"),
            fmt::arg("when", again.is_at_each_step ? "at each step" : "again and again"));
    }

    std::string operator()(Scattered /*all*/) const { return "Small growth on many lines"; }
    std::string operator()(Drift drift) const {
        drift.per_unit = drift.resource.is_counted() ? finding.count_per_unit() : finding.bytes_per_unit;
        if (finding.sites.empty()) return "Growth with no site: " + drift_in_words(drift);
        return std::string(summary_of(drift.kind));
    }

    std::string operator()(const Breach& breach) const {
        return fmt::format("The peak of {} is {}, over the ceiling of {}",
                           finding.domains.empty() ? "all memory" : finding.domains.front().memory_words(),
                           size_in_words(breach.bytes), size_in_words(breach.ceiling));
    }
};

}  // namespace

std::string summary_in_words(const Finding& finding) {
    const Rule* rule = finding.holder.remedy_rule;
    std::string text = rule != nullptr && !rule->summary.empty()
                           ? std::string(rule->summary)
                           : std::visit(Summary{finding}, finding.topic);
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

std::string detail_in_words(const Holder& holder) {
    if (holder.rule != nullptr) return std::string(holder.rule->detail);
    const auto* words = std::ranges::find(hold_words, holder.hold, &HoldWords::hold);
    std::string text =
        words != hold_words.end() ? fmt::format(fmt::runtime(words->detail), holder.library) : "";
    if (holder.cycle.size() >= 3)
        text += "; the cycle closes at " + path_label(std::span(holder.cycle).last(3));
    if (holder.pointer_in)
        text += fmt::format("{}the pointer is in a block from {}", text.empty() ? "" : "; ",
                            label_of(*holder.pointer_in));
    return text;
}

std::string holdings_in_words(const Finding& finding) {
    const std::optional<Holdings>& holdings = finding.holder.holdings;
    if (!holdings || finding.end) return "";
    return fmt::format("{} {}{}, and gains {}", holdings->is_estimate ? "about" : "at least",
                       size_in_words(holdings->bytes), finding.shares.size() > 1 ? " in one process" : "",
                       rate_in_words(finding.worst_rate(), finding.unit));
}

std::string holder_in_words(const Holder& holder) {
    const std::string detail = detail_in_words(holder);
    return fmt::format("{}{}{}", name_of(holder.kind), detail.empty() ? "" : ": ", detail);
}

std::string tensor_in_words(const TensorInfo& tensor) {
    std::vector<std::string> sizes;
    sizes.reserve(tensor.shape.size());
    for (const std::int64_t size : tensor.shape) sizes.push_back(size < 0 ? "*" : std::to_string(size));
    std::string words = fmt::format("{} [{}]", tensor.dtype, joined(sizes, ", "));
    if (!tensor.device.empty()) words += " on " + tensor.device;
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
