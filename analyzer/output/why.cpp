#include <fmt/core.h>

#include "output/advice.hpp"
#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/stacks.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

std::string type_in_words(const std::string& type, const std::optional<TensorInfo>& tensor) {
    return tensor ? type + ", " + tensor_and_name(*tensor) : type;
}

// A truncated graph may have missed some.
bool may_have_objects(const TypeAnswer& answer) {
    return !answer.live.empty() || !answer.groups.empty() || answer.truncated;
}

// What is merely alive needs no remedy, unless it is garbage.
std::string advice_for(const ShownGroup& shown) {
    if (shown.finding != nullptr) return advice_in_words(*shown.finding);
    const HolderKind kind = shown.group.holder.kind;
    return kind == HolderKind::cycle || kind == HolderKind::lost ? advice_in_words(shown.group.holder) : "";
}

class Page {
public:
    explicit Page(const RenderOptions& options)
        : screen_(options.terminal), everything_(options.everything) {}

    void finding(const Finding& finding) {
        screen_.put(finding.id + "  ", Style::dim)
            .line(fmt::format("{}: {}", amount_in_words(finding), summary_in_words(finding)), Style::bold);
        holder(finding.holder, advice_in_words(finding));
        objects(finding);
        if (finding.holder.loser && !finding.holder.loser->is_birthplace) {
            paragraph("The reference is lost at", Style::bold);
            stack(finding.holder.loser->frames);
        }
        if (!finding.sites.empty()) paragraph("Stacks start at the allocation, and * marks your code.");
        for (const Site& site : finding.sites) {
            const bool is_counted = site.domain.contents() == Contents::items;
            paragraph(
                is_counted
                    ? fmt::format("{}, {} per {}, made at", site.domain.block_words(),
                                  count_in_words(site.blocks_per_unit, ""), name_of(finding.unit))
                    : fmt::format("{} of {}, allocated at", rate_in_words(site.bytes_per_unit, finding.unit),
                                  site.domain.memory_words()),
                Style::bold);
            if (site.frames.empty()) screen_.line("      places that were not traced");
            stack(site.frames);
        }
        if (const std::size_t shown = finding.sites.size(); finding.site_count > shown) {
            paragraph(fmt::format("And {}.", count_in_words(finding.site_count - shown, "smaller site")));
        }
    }

    void answer(const TypeAnswer& answer) {
        if (!screen_.text().empty()) screen_.end_line();
        screen_.line(
            fmt::format("{} {}{}, at {}", answer.role == Role::worker ? "DataLoader worker" : "Process",
                        answer.pid, answer.rank ? fmt::format(" (rank {})", *answer.rank) : "",
                        moment_in_words(answer.moment)),
            Style::bold);
        if (answer.truncated)
            line("The graph stopped at its size limit, so objects and holders are missing.");
        if (!may_have_objects(answer))
            line("No such object is alive. Leave out the type for a list of the largest.");
        if (!answer.live.empty()) row("objects", "bytes", "type");
        for (const LiveType& live : answer.live)
            row(std::to_string(live.count), size_in_words(live.bytes), live.type);
        if (answer.none_since) paragraph(none_since_in_words(answer), Style::yellow);
        for (const ShownGroup& shown : answer.groups) group(shown);
    }

    std::string finish(std::span<const Hint> hints) && {
        for (const Hint& hint : hints) screen_.end_line().line(hint_in_words(hint), Style::yellow);
        if (has_folded_)
            screen_.end_line().line("--all shows the folded frames: allocators, dispatch and start-up.",
                                    Style::dim);
        return screen_.text();
    }

private:
    void line(std::string_view text, Style style = Style::plain) { screen_.put("   ").line(text, style); }

    void paragraph(std::string_view text, Style style = Style::plain) {
        screen_.end_line();
        line(text, style);
    }

    void row(std::string_view count, std::string_view bytes, std::string_view type) {
        const std::string figures = fmt::format("  {:>9} {:>10}  ", count, bytes);
        screen_.put(figures).line(type, Style::plain, figures.size());
    }

    void holder(const Holder& holder, std::string_view advice) {
        screen_.field("holder", holder_in_words(holder));
        if (!holder.path.empty()) screen_.field("path", path_label(holder.path));
        for (const auto& path : holder.other_paths) screen_.field("and", path_label(path));
        if (!advice.empty()) screen_.field("next", advice);
    }

    void objects(const Finding& finding) {
        if (finding.objects.empty()) return;
        paragraph(
            fmt::format("Objects per {}, with the bytes that they account for:", name_of(finding.unit)));
        for (const ObjectGrowth& object : finding.objects) {
            if (object.per_unit == 0) continue;
            row(count_in_words(object.per_unit, ""), size_in_words(object.bytes_per_unit),
                type_in_words(object.type, object.tensor));
        }
    }

    void group(const ShownGroup& shown) {
        const InstanceGroup& group = shown.group;
        screen_.end_line().line(
            fmt::format("{} x {}, keeping {}", group.count, type_in_words(group.type, group.tensor),
                        size_in_words(group.bytes)),
            Style::bold);
        if (const Finding* finding = shown.finding)
            screen_.field("grows",
                          fmt::format("as part of finding {}, {}", finding->id, amount_in_words(*finding)));
        holder(group.holder, advice_for(shown));
        if (!shown.frames.empty()) line("allocated at", Style::dim);
        stack(shown.frames);
    }

    // A frame is never wrapped, so that its place can be searched for and clicked.
    void stack(std::span<const Frame> frames) {
        for (std::size_t at = 0; at < frames.size();) {
            const Frame& frame = frames[at];
            const std::size_t run =
                everything_ ? 0 : count_plumbing(frames.subspan(at), at > 0 ? &frames[at - 1] : nullptr);
            const bool folds = run > 1 && run < frames.size();
            const std::string text = folds ? fmt::format("... {} frames", run) : label_of(frame);
            screen_.line((frame.user ? "    * " : "      ") + text, frame.user ? Style::yellow : Style::dim,
                         SIZE_MAX);
            has_folded_ |= folds;
            at += folds ? run : 1;
        }
    }

    Screen screen_;
    bool everything_;
    bool has_folded_ = false;
};

}  // namespace

std::string moment_in_words(const GraphMoment& moment) {
    if (moment.boundary == Boundary::exit) return "exit";
    if (moment.boundary == Boundary::mark) return "mark " + moment.label;
    if (moment.unit == Unit::second) return fmt::format("{:.1f} s", moment.position);
    return fmt::format("{} {:.0f}", name_of(moment.unit), moment.position);
}

std::string none_since_in_words(const TypeAnswer& answer) {
    const auto& [since, graph_is_older] = answer.none_since.value();
    if (!graph_is_older) return fmt::format("None is known to have been allocated after {}.", since);
    return fmt::format(
        "The object graph is from {}, so it has nothing that was allocated after {}. Choose an earlier "
        "--since, or get a later graph with `stepleak snapshot` while the job runs.",
        moment_in_words(answer.moment), since);
}

std::string hint_in_words(const Hint& hint) {
    return fmt::format("For '{}', did you mean `{}`?", hint.subject, hint.command);
}

std::string render_finding_text(const Finding& finding, const RenderOptions& options) {
    Page page(options);
    page.finding(finding);
    return std::move(page).finish({});
}

std::string render_types_text(std::span<const TypeAnswer> answers, std::span<const Hint> hints,
                              const RenderOptions& options) {
    Page page(options);
    for (const TypeAnswer& answer : answers) {
        if (may_have_objects(answer) || answer.role == Role::main || &answer == answers.data())
            page.answer(answer);
    }
    return std::move(page).finish(hints);
}

}  // namespace stepleak::analyzer
