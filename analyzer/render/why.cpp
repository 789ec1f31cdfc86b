#include "render/why.hpp"

#include <fmt/core.h>

#include "explain/tensors.hpp"
#include "render/describe.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

class Page {
public:
    template <typename... Arguments>
    void line(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
        text_ += printable(fmt::format(pattern, std::forward<Arguments>(arguments)...));
        text_ += '\n';
    }

    void holder(const Holder& holder, const std::string& advice) {
        line("  holder   {}{}{}", name_of(holder.kind), holder.detail.empty() ? "" : ": ", holder.detail);
        if (!holder.path.empty()) line("  path     {}", path_in_words(holder.path));
        for (const auto& path : holder.other_paths) line("  and      {}", path_in_words(path));
        if (!advice.empty()) line("  next     {}", advice);
    }

    void stack(std::span<const Frame> frames) {
        for (const Frame& frame : frames) line("    {} {}", frame.user ? '*' : ' ', frame_in_words(frame));
    }

    std::string take() { return std::move(text_); }

private:
    std::string text_;
};

std::string type_in_words(const std::string& type, const std::optional<TensorInfo>& tensor) {
    if (!tensor) return type;
    return fmt::format("{}, {}{}", type, tensor_in_words(*tensor),
                       tensor->name.empty() ? "" : ", such as " + tensor->name);
}

void add_objects(Page& page, const Finding& finding) {
    if (finding.objects.empty()) return;
    page.line("");
    page.line("  Objects per {}, with the bytes that they account for:", name_of(finding.unit));
    for (const ObjectGrowth& object : finding.objects) {
        if (object.per_unit == 0) continue;
        page.line("  {:>9} {:>10}  {}", count_in_words(object.per_unit, ""),
                  size_in_words(object.bytes_per_unit), type_in_words(object.type, object.tensor));
    }
}

// A truncated graph may have missed some.
bool has_news(const TypeAnswer& answer) {
    return !answer.live.empty() || !answer.groups.empty() || answer.truncated;
}

void add_answer(Page& page, const TypeAnswer& answer) {
    page.line("{} {}{}, at {}", answer.role == Role::worker ? "DataLoader worker" : "Process", answer.pid,
              answer.rank ? fmt::format(" (rank {})", *answer.rank) : "", answer.moment);
    if (answer.truncated)
        page.line("  The graph stopped at its size limit, so objects and holders are missing.");
    if (!has_news(answer))
        page.line("  No such object is alive. Leave out the type for a list of the largest.");
    if (!answer.live.empty()) page.line("  {:>9} {:>10}  type", "objects", "bytes");
    for (const LiveType& live : answer.live) {
        page.line("  {:>9} {:>10}  {}", live.count, size_in_words(static_cast<double>(live.bytes)),
                  live.type);
    }
    for (const auto& [group, frames] : answer.groups) {
        page.line("");
        page.line("{} x {}, keeping {}", group.count, type_in_words(group.type, group.tensor),
                  size_in_words(group.bytes));
        page.holder(group.holder, group.advice);
        if (!frames.empty()) page.line("  allocated at");
        page.stack(frames);
    }
}

}  // namespace

std::string render_finding_text(const Finding& finding) {
    Page page;
    page.line("{}  {}: {}", finding.id, amount_in_words(finding), finding.summary);
    page.holder(finding.holder, finding.advice);
    add_objects(page, finding);
    if (!finding.sites.empty()) {
        page.line("");
        page.line("  Stacks start at the allocation, and * marks your code.");
    }
    for (const Site& site : finding.sites) {
        page.line("");
        page.line("  {} of {}, allocated at", rate_in_words(site.bytes_per_unit, finding.unit),
                  domain_in_words(site.domain));
        if (site.frames.empty()) page.line("      places that were not traced");
        page.stack(site.frames);
    }
    if (finding.site_count > finding.sites.size()) {
        page.line("");
        page.line("  And {}.", count_in_words(static_cast<double>(finding.site_count - finding.sites.size()),
                                              "smaller site"));
    }
    return page.take();
}

std::string render_types_text(std::span<const TypeAnswer> answers) {
    Page page;
    for (const TypeAnswer& answer : answers) {
        if (!has_news(answer) && answer.role != Role::main && &answer != answers.data()) continue;
        if (&answer != answers.data()) page.line("");
        add_answer(page, answer);
    }
    return page.take();
}

}  // namespace stepleak::analyzer
