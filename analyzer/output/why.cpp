#include "output/why.hpp"

#include <fmt/core.h>

#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/stacks.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

using Style = Screen::Style;

std::string type_in_words(const std::string& type, const std::optional<TensorInfo>& tensor) {
    if (!tensor) return type;
    return fmt::format("{}, {}{}", type, tensor_in_words(*tensor),
                       tensor->name.empty() ? "" : ", such as " + tensor->name);
}

// A truncated graph may have missed some.
bool has_news(const TypeAnswer& answer) {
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
            .put(fmt::format("{}: {}", amount_in_words(finding), summary_in_words(finding)), Style::bold)
            .end_line();
        holder(finding.holder, advice_in_words(finding));
        objects(finding);
        if (!finding.sites.empty()) paragraph("Stacks start at the allocation, and * marks your code.");
        for (const Site& site : finding.sites) {
            paragraph(fmt::format("{} of {}, allocated at", rate_in_words(site.bytes_per_unit, finding.unit),
                                  site.domain.memory_words()),
                      Style::bold);
            if (site.frames.empty()) screen_.put("      places that were not traced").end_line();
            stack(site.frames);
        }
        if (const std::size_t shown = finding.sites.size(); finding.site_count > shown) {
            paragraph(fmt::format(
                "And {}.", count_in_words(static_cast<double>(finding.site_count - shown), "smaller site")));
        }
    }

    void answer(const TypeAnswer& answer) {
        if (!screen_.text().empty()) screen_.end_line();
        screen_
            .put(fmt::format("{} {}{}, at {}", answer.role == Role::worker ? "DataLoader worker" : "Process",
                             answer.pid, answer.rank ? fmt::format(" (rank {})", *answer.rank) : "",
                             answer.moment),
                 Style::bold)
            .end_line();
        if (answer.truncated)
            line("The graph stopped at its size limit, so objects and holders are missing.");
        if (!has_news(answer)) line("No such object is alive. Leave out the type for a list of the largest.");
        if (!answer.live.empty()) row("objects", "bytes", "type");
        for (const LiveType& live : answer.live)
            row(std::to_string(live.count), size_in_words(static_cast<double>(live.bytes)), live.type);
        if (!answer.remark.empty()) paragraph(answer.remark, Style::yellow);
        for (const ShownGroup& shown : answer.groups) group(shown);
    }

    std::string finish(std::span<const std::string> hints) && {
        for (const std::string& hint : hints) screen_.end_line().put(hint, Style::yellow).end_line();
        if (has_folded_)
            screen_.end_line()
                .put("--all shows the folded frames: allocators, dispatch and start-up.", Style::dim)
                .end_line();
        return screen_.text();
    }

private:
    void line(std::string_view text, Style style = Style::plain) {
        screen_.put("   ").put(text, style).end_line();
    }

    void paragraph(std::string_view text, Style style = Style::plain) {
        screen_.end_line();
        line(text, style);
    }

    void row(std::string_view count, std::string_view bytes, std::string_view type) {
        const std::string figures = fmt::format("  {:>9} {:>10}  ", count, bytes);
        screen_.put(figures).put(type, Style::plain, figures.size()).end_line();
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
        screen_.end_line()
            .put(fmt::format("{} x {}, keeping {}", group.count, type_in_words(group.type, group.tensor),
                             size_in_words(group.bytes)),
                 Style::bold)
            .end_line();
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
            screen_
                .put((frame.user ? "    * " : "      ") + text, frame.user ? Style::yellow : Style::dim,
                     SIZE_MAX)
                .end_line();
            has_folded_ |= folds;
            at += folds ? run : 1;
        }
    }

    Screen screen_;
    bool everything_;
    bool has_folded_ = false;
};

}  // namespace

std::string render_finding_text(const Finding& finding, const RenderOptions& options) {
    Page page(options);
    page.finding(finding);
    return std::move(page).finish({});
}

std::string render_types_text(std::span<const TypeAnswer> answers, std::span<const std::string> hints,
                              const RenderOptions& options) {
    Page page(options);
    for (const TypeAnswer& answer : answers) {
        if (has_news(answer) || answer.role == Role::main || &answer == answers.data()) page.answer(answer);
    }
    return std::move(page).finish(hints);
}

}  // namespace stepleak::analyzer
