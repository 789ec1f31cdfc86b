#include "account/composition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/pattern.hpp"
#include "base/text.hpp"
#include "holders/array_holders.hpp"
#include "records/fields.hpp"

namespace stepleak::analyzer {
namespace {

constexpr double least_share_of_module = 0.01;   // Of the activations.
constexpr double least_share_of_holder = 0.001;  // Of all.

// For the innermost frame that any row matches.
const Rule* find_rule(const Process& process, StackId stack, Sign sign) {
    const std::vector<const Rule*> rows = rules_for(sign);
    for (const FrameId id : process.frames_of(stack)) {
        const RawFrame& frame = process.frames.at(id);
        if (frame.kind != FrameKind::python) continue;
        const std::string place =
            fmt::format("{} in {}", process.string(frame.file), process.string(frame.function));
        const auto matches = [&](std::string_view pattern) {
            return !pattern.empty() && occurs_in(pattern, place);
        };
        const auto row = std::ranges::find_if(
            rows, [&](const Rule* rule) { return std::ranges::any_of(rule->patterns, matches); });
        if (row != rows.end()) return *row;
    }
    return nullptr;
}

const Rule* find_use_rule(const Process& process, SiteId site) {
    const SiteHistory* history = process.site(site);
    return history != nullptr ? find_rule(process, history->stack, Sign::tensor_use) : nullptr;
}

// Sites are numbered as they come. One without a rule is of the forward pass, as a loss is, if it came after
// a model's first call and before a backward pass.
class Uses {
public:
    explicit Uses(const Process& process)
        : first_(process.array_censuses.empty() ? 0 : process.array_censuses.back().first_in_module) {
        for (const SiteHistory& site : process.sites) {
            if (first_ != 0 && site.id > last_ && site.pool.holds(Contents::arrays) &&
                find_rule(process, site.stack, Sign::backward_call) != nullptr)
                last_ = site.id;
        }
    }

    [[nodiscard]] Use of(SiteId site, const Rule* rule) const {
        if (rule != nullptr)
            return static_cast<Use>(std::ranges::find(use_names, rule->keeper) - use_names.begin());
        return site > first_ && site < last_ ? Use::activations : Use::temporary;
    }

private:
    SiteId first_;
    SiteId last_ = 0;
};

// The one before the moment knows what was let go soon after, and the second after it what has lasted.
std::span<const ArrayCensus> censuses_around(const Process& process, SnapshotIndex moment) {
    const std::vector<ArrayCensus>& all = process.array_censuses;
    const auto after =
        std::ranges::find_if(all, [&](const ArrayCensus& one) { return one.snapshot > moment; });
    return {after - (after != all.begin() ? 1 : 0), after + std::min<std::ptrdiff_t>(all.end() - after, 2)};
}

// A process's first census has no step before it, and so only guesses what lasts.
SiteArrays most_in(std::span<const ArrayCensus> censuses, SiteId site, const ArrayCensus& first) {
    SiteArrays most;
    for (const ArrayCensus& census : censuses) {
        const auto found = census.sites.find(site);
        if (found == census.sites.end()) continue;
        std::ranges::transform(most.by_role, found->second.by_role, most.by_role.begin(), std::ranges::max);
        most.largest_gradient = std::max(most.largest_gradient, found->second.largest_gradient);
        if (&census != &first || censuses.size() == 1)
            most.lasting = std::max(most.lasting, found->second.lasting);
    }
    return most;
}

// One site of the backward pass may make the gradients of both weights and activations.
std::int64_t room_for_gradients(Live live, std::int64_t largest) {
    const double room = static_cast<double>(live.blocks) * static_cast<double>(largest);
    return room >= static_cast<double>(live.bytes) ? live.bytes
                                                   : std::max<std::int64_t>(live.blocks - 1, 0) * largest;
}

class Composer {
public:
    Composer(const Process& process, SnapshotIndex moment)
        : process_(process), moment_(moment), censuses_(censuses_around(process, moment)) {
        for (std::size_t use = 0; use <= static_cast<std::size_t>(Use::other); ++use)
            result_.parts[static_cast<Use>(use)] = 0;
    }

    void add(const SiteHistory& site, Live live) {
        if (process_.workspaces.contains(site.id)) return add_saturating(result_.workspaces, live.bytes);
        std::int64_t left = live.bytes;
        const auto take = [&](Use use, std::int64_t most) {
            const std::int64_t bytes = std::clamp<std::int64_t>(most, 0, left);
            add_saturating(result_.parts[use], bytes);
            left -= bytes;
            return bytes;
        };
        const SiteArrays known = censuses_.empty()
                                     ? SiteArrays{.lasting = live_at_last_step(site)}
                                     : most_in(censuses_, site.id, process_.array_censuses.front());
        for (const Use use : {Use::parameters, Use::optimizer, Use::buffers}) {
            const std::int64_t bytes = take(use, known.by_role.at(static_cast<std::size_t>(use)));
            if (use != Use::optimizer) in_models_[site.id] += bytes;
        }
        take(Use::gradients, std::min(known.by_role.at(static_cast<std::size_t>(Use::gradients)),
                                      room_for_gradients(live, known.largest_gradient)));
        if (left == 0) return;
        const Rule* rule = find_use_rule(process_, site.id);
        const Use use = uses_.of(site.id, rule);
        // A library's own buffers have their role for as long as they last.
        if (use >= Use::activations || rule->detail.empty())
            lasting_[site.id] = take(Use::other, known.lasting);
        const std::int64_t bytes = take(use, left);
        if (bytes > 0 && rule != nullptr && !rule->detail.empty())
            add_saturating(result_.details[{use, rule->detail}], bytes);
        if (bytes > 0 && use == Use::parameters && !rule->detail.empty())
            result_.doubts.insert(Doubt::unreduced_gradients);
        if (bytes > 0 && use == Use::activations) add_activations(site, bytes);
    }

    Composition finish(std::int64_t bytes) && {
        add_saturating(bytes, -result_.workspaces);
        for (const auto& [use, part] : result_.parts) add_saturating(result_.bytes, part);
        result_.parts[Use::temporary] += std::max<std::int64_t>(bytes - result_.bytes, 0);
        result_.bytes = std::max(result_.bytes, bytes);
        list_modules();
        list_holders();
        if (censuses_.empty()) {
            result_.doubts.insert(Doubt::no_census);
        } else {
            result_.bytes_elsewhere = censuses_.back().bytes_elsewhere;
            const auto has_parameters = [](const auto& site) { return site.second.by_role.front() > 0; };
            if (result_.parts[Use::parameters] + result_.bytes_elsewhere == 0 &&
                std::ranges::none_of(censuses_.back().sites, has_parameters))
                result_.doubts.insert(Doubt::no_model);
        }
        const auto is_in_graph = [&](const SiteHistory& site) {
            return site.pool.domain.name() == "cuda_graph" && !site.changes.empty() &&
                   site.changes.back().live.bytes > 0;
        };
        if (std::ranges::any_of(process_.sites, is_in_graph)) result_.doubts.insert(Doubt::cuda_graphs);
        return std::move(result_);
    }

private:
    // The model, and then the parts of a path.
    using Place = std::vector<std::string>;

    [[nodiscard]] std::int64_t live_at_last_step(const SiteHistory& site) const {
        SnapshotIndex step = moment_;
        while (step > 0 && process_.snapshots[step].boundary != Boundary::step) --step;
        return site.at(step > 0 ? step : moment_).bytes;
    }

    void add_activations(const SiteHistory& site, std::int64_t bytes) {
        if (find_rule(process_, site.stack, Sign::compiled_call) != nullptr)
            result_.doubts.insert(Doubt::compiled);
        const auto modules = process_.bytes_by_module.find(site.id);
        if (modules == process_.bytes_by_module.end()) return;
        const bool is_checkpointed = find_rule(process_, site.stack, Sign::checkpointed_call) != nullptr;
        double seen = 0;
        for (const auto& [name, own] : modules->second) seen += static_cast<double>(own);
        for (const auto& [name, own] : modules->second) {
            const std::int64_t share =
                std::llround(static_cast<double>(bytes) * static_cast<double>(own) / std::max(seen, 1.0));
            Place place = {name.model};
            if (!name.path.empty()) {
                for (const std::string_view part : split_at(name.path, ".")) place.emplace_back(part);
            }
            modules_[place].type = name.type;
            for (; !place.empty(); place.pop_back()) {
                ModuleShare& module = modules_[place];
                add_saturating(module.bytes, share);
                add_saturating(module.checkpointed, is_checkpointed ? share : 0);
                module.repeats = module.name.empty() ? name.repeats : std::min(module.repeats, name.repeats);
                module.name = place.back();
            }
        }
    }

    // With one model, paths do without its name, unless they would then start with a number.
    void list_modules() {
        const double least = least_share_of_module * static_cast<double>(result_.parts[Use::activations]);
        std::erase_if(modules_,
                      [&](const auto& entry) { return static_cast<double>(entry.second.bytes) <= least; });
        const bool has_one_model =
            std::ranges::count_if(modules_, [](const auto& entry) { return entry.first.size() == 1; }) == 1;
        const bool is_numbered = std::ranges::any_of(modules_, [](const auto& entry) {
            return entry.first.size() == 2 && entry.first.back().find_first_of("*0123456789") == 0;
        });
        const std::size_t skipped = has_one_model && modules_.size() > 1 && !is_numbered ? 1 : 0;
        std::map<std::vector<std::pair<std::int64_t, std::string>>, ModuleShare> in_order;
        for (const auto& [place, module] : modules_) {
            if (place.size() <= skipped) continue;
            std::vector<std::pair<std::int64_t, std::string>> order;
            for (Place above; const std::string& part : place) {
                above.push_back(part);
                order.emplace_back(-modules_.at(above).bytes, part);
            }
            ModuleShare& listed = in_order[order] = module;
            listed.name = joined(std::span(place).subspan(skipped), ".");
            listed.depth = place.size() - 1 - skipped;
        }
        for (auto& [order, module] : in_order) result_.modules.push_back(std::move(module));
    }

    // A sketch sees only the first items of a long list, and may be older than the moment. So those that it
    // shows at a site share all that lasts there.
    void list_holders() {
        const std::vector<ArrayHolder> holders =
            find_array_holders(process_, censuses_.empty() ? moment_ : censuses_.back().snapshot);
        std::map<std::pair<SiteId, bool>, double> seen;
        for (const ArrayHolder& holder : holders) {
            for (const auto& [site, bytes] : holder.bytes_by_site) seen[{site, holder.is_model}] += bytes;
        }
        for (const ArrayHolder& holder : holders) {
            const std::map<SiteId, std::int64_t>& lasting = holder.is_model ? in_models_ : lasting_;
            double bytes = 0;
            for (const auto& [site, own] : holder.bytes_by_site) {
                if (lasting.contains(site))
                    bytes += static_cast<double>(lasting.at(site)) * own /
                             std::max(seen.at({site, holder.is_model}), 1.0);
            }
            if (bytes > least_share_of_holder * static_cast<double>(result_.bytes))
                (holder.is_model ? result_.models : result_.holders)
                    .push_back({holder.path, std::llround(std::min(bytes, 1e18))});
        }
        for (std::vector<HeldBytes>* list : {&result_.models, &result_.holders})
            std::ranges::stable_sort(*list, std::greater{}, &HeldBytes::bytes);
    }

    const Process& process_;
    SnapshotIndex moment_;
    std::span<const ArrayCensus> censuses_;
    Uses uses_{process_};
    std::map<Place, ModuleShare> modules_;
    std::map<SiteId, std::int64_t> in_models_;
    std::map<SiteId, std::int64_t> lasting_;
    Composition result_;
};

}  // namespace

Composition compose(const Process& process, const LiveSites& sites, std::int64_t bytes,
                    SnapshotIndex moment) {
    Composer composer(process, moment);
    for (const auto& [site, live] : sites) {
        if (site->pool.holds(Contents::arrays) && live.bytes > 0) composer.add(*site, live);
    }
    return std::move(composer).finish(bytes);
}

Use use_by_stack(const Process& process, SiteId site) {
    return Uses(process).of(site, find_use_rule(process, site));
}

std::vector<std::string_view> phases_of(const Process& process, const StepCourse& course) {
    const Uses uses(process);
    std::vector<std::string_view> phases;
    for (const auto& [site, bytes] : course.heights) {
        const Rule* rule = find_use_rule(process, site);
        const std::string_view detail = rule != nullptr ? rule->detail : "";
        phases.push_back(uses.of(site, rule) == Use::activations ? "in forward" : detail);
    }
    return phases;
}

}  // namespace stepleak::analyzer
