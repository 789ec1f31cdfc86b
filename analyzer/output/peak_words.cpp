#include "output/peak_words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "output/accounts_text.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double least_share_shown = 0.005;

std::string module_in_words(const ModuleShare& module) {
    std::vector<std::string> facts;
    if (!module.type.empty() && module.type != module.name) facts.push_back(module.type);
    if (module.repeats > 1) facts.push_back(fmt::format("{} of them", module.repeats));
    if (2 * module.checkpointed > module.bytes) facts.emplace_back("checkpointed");
    return facts.empty() ? module.name : fmt::format("{} ({})", module.name, joined(facts, ", "));
}

// A module that is nearly all in one below it says nothing more.
std::vector<PeakRow> module_rows(const Composition& composition, std::size_t most) {
    const std::vector<ModuleShare>& all = composition.modules;
    std::vector<const ModuleShare*> shown;
    for (std::size_t i = 0; i < all.size(); ++i) {
        const bool is_in_next = i + 1 < all.size() && all[i + 1].depth > all[i].depth &&
                                all[i + 1].bytes / 19 >= all[i].bytes / 20;
        if (!is_in_next) shown.push_back(&all[i]);
    }
    std::ranges::stable_sort(shown, std::greater{}, &ModuleShare::bytes);
    shown.resize(std::min(shown.size(), most));
    std::ranges::sort(shown);
    std::vector<PeakRow> rows;
    for (const ModuleShare* module : shown) {
        const auto is_above = [&](const ModuleShare* other) {
            return module->name.starts_with(other->name + '.');
        };
        rows.push_back({1 + static_cast<std::size_t>(std::ranges::count_if(shown, is_above)),
                        static_cast<double>(module->bytes), module_in_words(*module)});
    }
    std::int64_t outside = composition.parts.at(Use::activations);
    for (const ModuleShare& module : all) outside -= module.depth == 0 ? module.bytes : 0;
    if (!rows.empty() && outside > composition.parts.at(Use::activations) / 20)
        rows.push_back({1, static_cast<double>(outside), "outside those modules, such as the loss's"});
    return rows;
}

std::vector<PeakRow> rows_below(const Composition& composition, Use use, std::size_t most) {
    if (use == Use::activations) return module_rows(composition, most);
    std::vector<PeakRow> rows;
    std::int64_t left = composition.parts.at(use);
    const bool has_models = use == Use::parameters && composition.models.size() > 1;
    if (use == Use::other || has_models) {
        for (const HeldBytes& held : has_models ? composition.models : composition.holders) {
            rows.push_back({1, static_cast<double>(held.bytes), path_label(held.path)});
            left -= held.bytes;
        }
    }
    if (use == Use::other && left > composition.parts.at(use) / 20)
        rows.push_back(
            {1, static_cast<double>(left), "no variable of yours leads to these; see the lines below"});
    for (const auto& [detail, bytes] : composition.details) {
        if (detail.first == use) rows.push_back({1, static_cast<double>(bytes), std::string(detail.second)});
    }
    std::ranges::stable_sort(rows, std::greater{}, &PeakRow::bytes);
    std::erase_if(rows, [&](const PeakRow& row) {
        return row.bytes < least_share_shown * static_cast<double>(composition.bytes);
    });
    rows.resize(std::min(rows.size(), most));
    return rows;
}

}  // namespace

std::string key_of(const PeakPart& part) {
    if (const auto* domain = std::get_if<Domain>(&part)) return domain->name();
    return std::string(std::holds_alternative<Use>(part) ? name_of(std::get<Use>(part))
                                                         : name_of(std::get<Part>(part)));
}

std::string peak_part_in_words(const PeakPart& part, Resource resource) {
    constexpr std::array<std::string_view, use_names.size()> uses = {
        "parameters",  "gradients",   "optimizer state",         "buffers",
        "activations", "temporaries", "other tensors that last", "workspaces of cuBLAS and other kernels"};
    if (const auto* use = std::get_if<Use>(&part))
        return std::string(uses.at(static_cast<std::size_t>(*use)));
    if (const auto* domain = std::get_if<Domain>(&part)) return domain->memory_words();
    if (part == PeakPart(Part::untouched)) return "allocated, and never touched";
    if (part == PeakPart(Part::free) && !resource.device) return "free in allocators";
    if (part == PeakPart(Part::context)) return "the driver's context";
    return std::string(part_in_words(std::get<Part>(part), resource));
}

std::vector<PeakRow> rows_of(const ResourcePeak& peak, std::size_t most_below) {
    std::vector<PeakRow> rows;
    PeakRow rest{0, 0, "smaller parts", "unexplained"};
    for (const auto& [part, bytes] : peak.parts) {
        const auto* use = std::get_if<Use>(&part);
        if (std::abs(bytes) <
                least_share_shown *
                    (use != nullptr && peak.arrays ? static_cast<double>(peak.arrays->bytes) : peak.total) ||
            std::abs(bytes) < least_share_shown * least_share_shown * peak.total) {
            rest.bytes += bytes;
            continue;
        }
        rows.push_back({0, bytes, peak_part_in_words(part, peak.resource), key_of(part)});
        if (use == nullptr || *use == Use::workspaces || !peak.arrays ||
            bytes < least_share_shown * peak.total)
            continue;
        for (PeakRow& row : rows_below(*peak.arrays, *use, most_below)) {
            row.key = key_of(part);
            rows.push_back(std::move(row));
        }
    }
    if (rest.bytes != 0) rows.push_back(std::move(rest));
    return rows;
}

std::string peak_in_words(const ResourcePeak& peak) {
    const auto amount = [&](double value) {
        return peak.resource.is_counted() ? count_in_words(value, "") : size_in_words(value);
    };
    return fmt::format("{} peaked at {}{}{}", capitalized(resource_in_words(peak.resource)),
                       amount(peak.total), peak.limit > 0 ? " of " + amount(peak.limit) : "",
                       peak.steps_before > 0 ? ", after step " + count_in_words(peak.steps_before, "") : "");
}

std::string composition_in_words(const Composition& composition) {
    std::vector<std::pair<Use, std::int64_t>> parts(composition.parts.begin(), composition.parts.end());
    std::ranges::stable_sort(parts, std::greater{}, &std::pair<Use, std::int64_t>::second);
    std::vector<std::string> words;
    for (const auto& [use, bytes] : parts) {
        if (bytes < composition.bytes / 50) break;
        words.push_back(fmt::format("{} {}", size_in_words(bytes), peak_part_in_words(use, {})));
        if (use == Use::other && !composition.holders.empty()) {
            words.back() += fmt::format(" ({} in {})", size_in_words(composition.holders.front().bytes),
                                        path_label(composition.holders.front().path));
        } else if (const std::vector rows = module_rows(composition, 1);
                   use == Use::activations && !rows.empty()) {
            words.back() += fmt::format(" ({} in {})", size_in_words(rows.front().bytes),
                                        rows.front().name.substr(0, rows.front().name.find(" (")));
        }
    }
    return joined(words, ", ");
}

std::vector<std::string> doubts_in_words(const Composition& composition) {
    constexpr std::array<std::string_view, 5> words = {
        "no model was asked about these tensors, so they go by their stacks and ages alone; that happens if "
        "the job "
        "is killed in its first step, if they are under 1 MB, or in a dump of stepleak 0.1",
        "no PyTorch model was found, so arrays are only told apart by whether they outlive a step",
        "under torch.compile, activations go to the compiled module, and cannot be told apart by its layers",
        "the activations of a replayed CUDA graph cannot be told apart, and are in its pool",
        "under FSDP, a layer's whole gradients count as temporaries until they are reduced"};
    std::vector<std::string> lines;
    lines.reserve(composition.doubts.size() + 1);
    for (const Doubt doubt : composition.doubts)
        lines.emplace_back(words.at(static_cast<std::size_t>(doubt)));
    if (composition.bytes_elsewhere > composition.bytes / 100)
        lines.push_back(
            fmt::format("{} of the models' and optimizers' tensors lie in pinned, shared or mapped memory, "
                        "and count there",
                        size_in_words(composition.bytes_elsewhere)));
    return lines;
}

std::string relief_in_words(const Relief& relief) {
    const std::string size = size_in_words(relief.frees);
    switch (relief.kind) {
        case Relief::Kind::smaller_batch:
            return fmt::format("{} the batch frees {}",
                               relief.divisor == 2 ? "half" : fmt::format("1/{} of", relief.divisor), size);
        case Relief::Kind::checkpointing:
            return fmt::format("checkpointing each of {} frees up to {}", relief.name, size);
        case Relief::Kind::sharded_optimizer:
            return fmt::format("sharding the optimizer over {} GPUs, with FSDP or ZeRO, frees {}",
                               relief.divisor, size);
        case Relief::Kind::expandable_segments:
            return fmt::format("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True frees {}", size);
        case Relief::Kind::drop_holder:
            break;
    }
    return fmt::format("moving {} off the GPU frees {}", relief.name, size);
}

}  // namespace stepleak::analyzer
