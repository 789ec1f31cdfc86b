#include "holders/explain.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "holders/capacity.hpp"
#include "holders/cause.hpp"
#include "holders/doubtful_pointers.hpp"
#include "holders/graph_choice.hpp"
#include "holders/instances.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

// These bound the time: a graph is slow to load, and finding a pile's other holders searches it again.
constexpr std::size_t max_graphs_per_unit = 2;
constexpr std::size_t max_piles_with_other_holders = 24;
constexpr double min_share_worth_effort = 0.01;

// Growth with no holder joins a cause on its line that is at least this share of it, or that gains objects
// with native memory.
constexpr double min_share_to_join = 0.1;
constexpr double max_share_of_lost = 0.25;
constexpr double max_share_of_books = 0.01;

bool is_gained_python_object(const ObjectGrowth& object) {
    return object.per_unit > 0 && object.type.find("::") == std::string::npos;
}

class Explainer {
public:
    Explainer(const Process& process, const Timeline& timeline, std::span<const Growth> growths)
        : process_(process), timeline_(timeline), lines_(process) {
        for (const Growth& growth : growths) growths_.push_back(from_earliest_sign(process, growth));
    }

    Explanation explain() {
        if (process_.info.was_attached() && !process_.graphs.empty()) weigh_earlier_memory();
        for (const Unit unit : all_units) explain(unit);
        if (!process_.graphs.empty() && is_at_exit(process_, process_.graphs.back())) {
            if (const Ownership* owners = load(process_.graphs.back()))
                append(result_.notes, find_leftover_models(*owners));
        }
        return std::move(result_);
    }

private:
    void weigh_earlier_memory() {
        const Ownership* owners = load(process_.graphs.front());
        if (owners == nullptr) return;
        const Weights weights(*owners);
        result_.notes = weights.largest_holders();
        at_attaching_ = weights.contents();
    }

    // With what its sites have gained since the graph.
    [[nodiscard]] std::optional<Holdings> holdings_of(const Pile& pile, const Weights& weights,
                                                      const StoredGraph& stored) const {
        double most =
            static_cast<double>(process_.gauges.at(Gauge::resident_bytes, {}, stored.snapshot).value_or(0));
        for (const int device : process_.gauges.devices())
            most += static_cast<double>(
                process_.gauges.at(Gauge::device_used_bytes, device, stored.snapshot).value_or(0));
        std::optional holdings = weights.of(pile, most);
        for (const std::size_t i : holdings ? pile.growths : Positions{})
            holdings->bytes += std::max(gained_by(process_, growths_[i], growths_[i].last) -
                                            gained_by(process_, growths_[i], stored.snapshot),
                                        0.0);
        return holdings;
    }

    [[nodiscard]] double rate(const Positions& positions) const { return rate_of(growths_, positions); }

    // Null for a damaged graph. Only the last one stays in memory.
    const Ownership* load(const StoredGraph& stored) {
        if (loaded_ && loaded_->graph.sequence == stored.sequence) return loaded_.get();
        loaded_.reset();
        const bool is_new = warned_of_.insert(stored.sequence).second;
        try {
            loaded_ =
                std::make_unique<Ownership>(load_without_doubtful_pointers(process_, stored), process_.info);
        } catch (const MalformedRecord& error) {
            if (is_new) result_.warnings.emplace_back(remark::DamagedGraph{error.what()});
            return nullptr;
        }
        if (is_new && loaded_->graph.truncated) result_.warnings.emplace_back(remark::Plain::graph_truncated);
        return loaded_.get();
    }

    void explain(Unit unit) {
        Positions open;
        for (std::size_t i = 0; i < growths_.size(); ++i) {
            if (growths_[i].unit == unit && process_.site(growths_[i].site) != nullptr) open.push_back(i);
        }
        by_pile_.clear();
        used_.clear();
        worth_effort_ = rate(open) * min_share_worth_effort;
        while (used_.size() < max_graphs_per_unit && rate(open) > worth_effort_) {
            const StoredGraph* stored = choice_.best_for(open, used_);
            if (stored == nullptr) break;
            used_.push_back(stored);
            const Ownership* owners = load(*stored);
            if (owners == nullptr) continue;
            GraphChoice::Referral cut_off = choice_.cut_off_by_sleep(open, *stored, *owners);
            std::erase_if(open, [&](std::size_t i) { return std::ranges::count(cut_off.growths, i) > 0; });
            explain_with(*owners, *stored, unit, open);
            if (const Ownership* whole = cut_off.graph != nullptr ? load(*cut_off.graph) : nullptr)
                explain_with(*whole, *cut_off.graph, unit, cut_off.growths);
            open.insert(open.end(), cut_off.growths.begin(), cut_off.growths.end());
        }
        join_rest(unit, open);
        find_capacities(unit);
        join_shared_contexts();
        join_bookkeeping(unit);
    }

    // At exit, garbage cannot be told from what the job's functions held, so an earlier graph must show it.
    [[nodiscard]] const StoredGraph* graph_for_capacity(const Cause& cause,
                                                        const StoredGraph* shown_in) const {
        const bool needs_earlier = cause.holder.kind == HolderKind::cycle && is_at_exit(process_, *shown_in);
        return needs_earlier && shown_in != process_.graphs.data() ? shown_in - 1 : shown_in;
    }

    // This comes last, since a bound must hold for all the growth that has joined a cause.
    void find_capacities(Unit unit) {
        std::map<const StoredGraph*, std::vector<Cause*>> by_graph;
        for (const auto& [position, stored] : std::exchange(last_shown_in_, {})) {
            Cause& cause = result_.causes[position];
            if (cause.holder.kind != HolderKind::lost)
                by_graph[graph_for_capacity(cause, stored)].push_back(&cause);
        }
        for (const auto& [stored, causes] : by_graph) {
            const Ownership* owners = load(*stored);
            if (owners == nullptr) continue;
            const Ages ages(process_, timeline_, unit, stored->snapshot);
            Capacities capacities(process_, *owners, ages, stored->snapshot,
                                  at_attaching_ ? &*at_attaching_ : nullptr);
            for (Cause* cause : causes) {
                std::vector<Growth> own;
                own.reserve(cause->growths.size());
                for (const std::size_t growth : cause->growths) own.push_back(growths_[growth]);
                cause->holder.capacity = capacities.of(std::move(own));
            }
        }
    }

    // The piles of the growths that a graph can explain, largest first, with positions in the whole input.
    std::vector<Pile> piles_of(const Ownership& owners, const StoredGraph& stored, const Ages& ages,
                               Positions positions) {
        std::erase_if(positions, [&](std::size_t i) { return !choice_.shows(growths_[i], stored); });
        std::vector<Growth> chosen;
        chosen.reserve(positions.size());
        for (const std::size_t i : positions) chosen.push_back(growths_[i]);
        std::vector<Pile> piles =
            find_piles(owners, ages, chosen, [&](SiteId site) { return line_of_site(site); });
        for (Pile& pile : piles) {
            for (std::size_t& growth : pile.growths) growth = positions[growth];
        }
        std::ranges::stable_sort(piles, std::greater{}, [&](const Pile& pile) { return rate(pile.growths); });
        return piles;
    }

    // Takes what it explains out of `open`.
    void explain_with(const Ownership& owners, const StoredGraph& stored, Unit unit, Positions& open) {
        const Ages ages(process_, timeline_, unit, stored.snapshot);
        std::map<NodeId, std::pair<std::size_t, const Pile*>> by_other_holder;  // A cause and its pile.
        std::set<std::size_t> explained;
        std::size_t searches = 0;
        const std::vector<Pile> piles = piles_of(owners, stored, ages, open);
        const std::optional weights = at_attaching_ ? std::optional<Weights>(owners) : std::nullopt;
        for (const Pile& pile : piles) {
            explained.insert(pile.growths.begin(), pile.growths.end());
            if (const auto known = by_pile_.find(pile.signature); known != by_pile_.end()) {
                join(known->second, pile.growths);
                last_shown_in_[known->second] = std::max(last_shown_in_[known->second], &stored);
                continue;
            }
            const bool wants_other_holders =
                rate(pile.growths) > worth_effort_ && searches++ < max_piles_with_other_holders;
            DescribedPile described = describe_pile(owners, ages, pile, growths_, wants_other_holders);
            if (weights) described.cause.holder.holdings = holdings_of(pile, *weights, stored);
            if (described.is_agents) {
                for (const std::size_t growth : pile.growths) explained.erase(growth);
            } else if (described.is_anonymous) {
                anonymous_.push_back(std::move(described.cause));
            } else if (const auto other = by_other_holder.find(owners.forest.parent(described.entry));
                       other != by_other_holder.end() &&
                       only_wraps(owners, pile, described.entry, *other->second.second)) {
                join(other->second.first, pile.growths);
            } else if (const auto same = find_same_remedy(unit, described.cause.holder)) {
                add_other_path(result_.causes[*same], described.cause);
                join(*same, pile.growths);
                by_pile_.emplace(pile.signature, *same);
            } else {
                for (const NodeId node : described.other_containers)
                    by_other_holder.try_emplace(node, result_.causes.size(), &pile);
                by_pile_.emplace(pile.signature, result_.causes.size());
                last_shown_in_.emplace(result_.causes.size(), &stored);
                if (unit == Unit::trial && !described.pointing_type.empty())
                    pointing_types_.emplace(result_.causes.size(), described.pointing_type);
                result_.causes.push_back(std::move(described.cause));
            }
        }
        std::erase_if(open, [&](std::size_t i) { return explained.contains(i); });
    }

    void add_other_path(Cause& cause, const Cause& part) const {
        constexpr double min_share = 0.25;
        std::vector<HolderPath>& paths = cause.holder.other_paths;
        if (rate(part.growths) >= min_share * rate(cause.growths) && paths.empty())
            paths.push_back(part.holder.path);
    }

    // A library may spread what one mistake keeps over several places.
    [[nodiscard]] std::optional<std::size_t> find_same_remedy(Unit unit, const Holder& holder) const {
        const auto root = [](const Handle& handle) {
            return handle.reach == Handle::Reach::none
                       ? ""
                       : handle.name.substr(0, handle.name.find_first_of(".["));
        };
        for (std::size_t i = 0;
             holder.rule != nullptr && holder.rule->is_one_cause && i < result_.causes.size(); ++i) {
            const Cause& cause = result_.causes[i];
            if (cause.holder.rule == holder.rule && growths_[cause.growths.front()].unit == unit &&
                root(cause.holder.handle) == root(holder.handle))
                return i;
        }
        return std::nullopt;
    }

    FrameId line_of_site(SiteId id) {
        const SiteHistory* site = process_.site(id);
        return site != nullptr ? lines_.line(site->stack) : 0;
    }

    FrameId line_of(std::size_t growth) { return line_of_site(growths_[growth].site); }

    void join(std::size_t cause, const Positions& positions) {
        Positions& growths = result_.causes[cause].growths;
        growths.insert(growths.end(), positions.begin(), positions.end());
    }

    // Without their lines, outermost first.
    std::vector<StringId> python_calls(std::size_t growth) const {
        std::vector<StringId> calls;
        for (const FrameId id : process_.frames_of(process_.site(growths_[growth].site)->stack)) {
            const RawFrame& frame = process_.frames.at(id);
            if (frame.kind == FrameKind::python) calls.push_back(frame.function);
        }
        std::ranges::reverse(calls);
        return calls;
    }

    // One line such as `trainer.fit()` may run all of the job, so the stacks must stay together below it.
    [[nodiscard]] bool is_in_same_call(std::size_t growth, const Positions& others) const {
        constexpr std::ptrdiff_t max_calls_apart = 2;
        const std::vector<StringId> own = python_calls(growth);
        return std::ranges::any_of(others, [&](std::size_t other) {
            const std::vector<StringId> calls = python_calls(other);
            const auto [left, right] = std::ranges::mismatch(own, calls);
            return std::min(own.end() - left, calls.end() - right) <= max_calls_apart;
        });
    }

    // The largest cause of a unit with a site on their line that these growths may join.
    std::optional<std::size_t> find_cause_to_join(Unit unit, const Positions& positions) {
        const FrameId line = line_of(positions.front());
        const double bytes_per_unit = rate(positions);
        const std::size_t largest = *std::ranges::max_element(
            positions, {}, [&](std::size_t i) { return growths_[i].bytes_per_unit; });
        std::optional<std::size_t> best;
        for (std::size_t i = 0; i < result_.causes.size(); ++i) {
            const Positions& own = result_.causes[i].growths;
            if (own.empty() || growths_[own.front()].unit != unit ||
                std::ranges::none_of(own, [&](std::size_t growth) { return line_of(growth) == line; }))
                continue;
            const bool is_native_too = std::ranges::any_of(own, [&](std::size_t growth) {
                return process_.site(growths_[growth].site)->pool.holds(Contents::heap_blocks);
            });
            const bool gains_objects =
                std::ranges::any_of(result_.causes[i].objects, is_gained_python_object);
            // An object that the user keeps may only be a ticket for what lies in shared memory.
            if (process_.site(growths_[largest].site)->pool.resource.kind == Resource::Kind::shared_memory &&
                result_.causes[i].holder.handle.reach == Handle::Reach::own && gains_objects &&
                is_in_same_call(largest, own))
                return i;
            if (!(is_native_too && gains_objects) && rate(own) < min_share_to_join * bytes_per_unit) continue;
            if (bytes_per_unit > min_share_to_join * rate(own) && !is_in_same_call(largest, own)) continue;
            if (!best || rate(own) > rate(result_.causes[*best].growths)) best = i;
        }
        return best;
    }

    // A library may keep the memory of all models in one context, which pointers lead to from any of them. If
    // such models pile up, it is theirs.
    void join_shared_contexts() {
        for (const auto& context : std::exchange(pointing_types_, {})) {
            const auto is_its_like = [&](const ObjectGrowth& object) {
                return object.type == context.second && object.per_unit > 0;
            };
            const auto has_its_like = [&](const Cause& cause) {
                return !cause.growths.empty() && growths_[cause.growths.front()].unit == Unit::trial &&
                       std::ranges::any_of(cause.objects, is_its_like);
            };
            const auto owner = std::ranges::find_if(result_.causes, has_its_like);
            Cause& pointed_to = result_.causes[context.first];
            if (owner != result_.causes.end() && &*owner != &pointed_to)
                join(owner - result_.causes.begin(), std::exchange(pointed_to.growths, {}));
        }
    }

    // A library's books on an array lie among its own objects, so pointers lead to them from anywhere.
    void join_bookkeeping(Unit unit) {
        const auto is_native = [&](std::size_t growth) {
            return process_.site(growths_[growth].site)->pool.holds(Contents::heap_blocks);
        };
        for (Cause& books : result_.causes) {
            if (books.growths.empty() || growths_[books.growths.front()].unit != unit ||
                books.holder.handle.reach != Handle::Reach::none || books.holder.rule != nullptr ||
                !std::ranges::all_of(books.growths, is_native))
                continue;
            std::ranges::stable_sort(books.growths, std::greater{},
                                     [&](std::size_t i) { return growths_[i].bytes_per_unit; });
            const std::optional owner = find_cause_to_join(unit, books.growths);
            if (owner && result_.causes[*owner].holder.handle.reach == Handle::Reach::own &&
                rate(books.growths) < max_share_of_books * rate(result_.causes[*owner].growths))
                join(*owner, std::exchange(books.growths, {}));
        }
        std::erase_if(result_.causes, [](const Cause& cause) { return cause.growths.empty(); });
    }

    // Pointers do not lead everywhere: not to mappings, a driver's memory or another thread's. What a line
    // leaks beside the objects that it makes is most likely theirs.
    void join_rest(Unit unit, const Positions& rest) {
        for (Cause& cause : std::exchange(anonymous_, {})) {
            const auto cause_to_join = find_cause_to_join(unit, cause.growths);
            // What is lost is nobody's, so it is at most a detail of what Python holds.
            const bool is_held =
                cause_to_join && result_.causes[*cause_to_join].holder.kind == HolderKind::python;
            const bool is_larger_loss =
                cause.holder.kind == HolderKind::lost && cause_to_join &&
                rate(cause.growths) >
                    (is_held ? max_share_of_lost : 1) * rate(result_.causes[*cause_to_join].growths);
            if (cause_to_join && !is_larger_loss) {
                join(*cause_to_join, cause.growths);
            } else {
                result_.causes.push_back(std::move(cause));
            }
        }
        std::map<FrameId, Positions> by_line;
        for (const std::size_t growth : rest) {
            // A file outlives any object.
            const Pool& pool = process_.site(growths_[growth].site)->pool;
            if (pool.resource.kind != Resource::Kind::shared_memory || pool.holds(Contents::mappings))
                by_line[line_of(growth)].push_back(growth);
        }
        for (const auto& [line, positions] : by_line) {
            if (const auto cause_to_join = line != 0 ? find_cause_to_join(unit, positions) : std::nullopt)
                join(*cause_to_join, positions);
        }
    }

    const Process& process_;
    const Timeline& timeline_;
    std::vector<Growth> growths_;
    GraphChoice choice_{process_, timeline_, growths_};
    UserLines lines_;
    std::vector<const StoredGraph*> used_;
    std::unique_ptr<Ownership> loaded_;
    std::set<std::uint32_t> warned_of_;                        // The graphs that have been loaded once.
    std::map<std::uint64_t, std::size_t> by_pile_;             // Positions in the causes.
    std::map<std::size_t, const StoredGraph*> last_shown_in_;  // By position in the causes.
    std::map<std::size_t, std::string> pointing_types_;        // Likewise.
    std::vector<Cause> anonymous_;
    std::optional<Weights::ContentsByPath> at_attaching_;
    double worth_effort_ = 0;  // In bytes per unit.
    Explanation result_;
};

}  // namespace

Explanation explain(const Process& process, const Timeline& timeline, std::span<const Growth> growths) {
    return Explainer(process, timeline, growths).explain();
}

}  // namespace stepleak::analyzer
