#include "output/html/findings.hpp"

#include "output/describe.hpp"
#include "output/finding_words.hpp"
#include "output/html/source.hpp"
#include "output/stacks.hpp"
#include "output/words.hpp"
#include "records/process.hpp"

namespace stepleak::analyzer::page {
namespace {

constexpr std::size_t max_sources = 3;

std::string tensor_and_name(const TensorInfo& tensor) {
    return tensor_in_words(tensor) + (tensor.name.empty() ? "" : ", such as " + tensor.name);
}

// The user's line of each site that matters, and the innermost Python line of the cause.
std::vector<const Frame*> frames_to_quote(const Finding& finding) {
    std::vector<const Frame*> frames;
    const auto add = [&](const Frame* frame) {
        const auto is_same = [&](const Frame* other) {
            return other->path == frame->path && other->line == frame->line;
        };
        if (frame != nullptr && frame->line != 0 && std::ranges::none_of(frames, is_same))
            frames.push_back(frame);
    };
    add(blamed_frame(finding));
    if (finding.sites.empty()) return frames;
    const auto& cause = finding.sites.front().frames;
    if (const auto inner = std::ranges::find(cause, FrameKind::python, &Frame::kind); inner != cause.end())
        add(&*inner);
    for (const Site* site : telling_sites(finding)) add(blamed_frame(site->frames));
    return frames;
}

Json holder_json(const Holder& holder, Detail detail) {
    const auto path = [&](const HolderPath& steps) {
        const std::vector<std::string> names = step_labels(steps);
        Json json = first_of(names, max_list, [](const std::string& name) { return text(name); });
        if (names.size() > max_list) json.back() = "... " + text(names.back());
        return json;
    };
    return {{"kind", name_of(holder.kind)},
            {"detail", text(detail_in_words(holder), max_sentence)},
            {"path", path(holder.path)},
            {"others", first_of(holder.other_paths, detail.of(max_sites), path)}};
}

}  // namespace

std::size_t largest_share(const Finding& finding) {
    const auto share = std::ranges::max_element(finding.shares, {}, &Share::bytes_per_unit);
    return share == finding.shares.end() ? 0 : share->process;
}

Json finding_json(const Finding& finding, const Report& report, const Dump& dump, Detail detail,
                  CallTree& tree) {
    const std::size_t process = largest_share(finding);
    Json json = {{"id", finding.id},
                 {"gating", finding.gating},
                 {"summary", text(summary_in_words(finding), max_sentence)},
                 {"growth", text(growth_phrase(finding, report), max_sentence)},
                 {"advice", text(advice_in_words(finding), max_sentence)},
                 {"unit", name_of(finding.unit)},
                 {"from", finding.from},
                 {"to", finding.to},
                 {"process", process},
                 {"processCount", finding.shares.size()},
                 {"curve", curve_json(finding.curve, SIZE_MAX)},
                 {"holder", holder_json(finding.holder, detail)},
                 {"siteCount", finding.site_count}};
    if (finding.excuse) json["excuse"] = text(excuse_in_words(finding).both(), max_sentence);
    json["objects"] = first_of(finding.objects, detail.of(max_sites), [](const ObjectGrowth& object) {
        return Json{{"type", text(object.type)},
                    {"count", count_in_words(object.per_unit, "")},
                    {"bytes", whole(object.bytes_per_unit)},
                    {"tensor", object.tensor ? text(tensor_and_name(*object.tensor)) : ""}};
    });
    json["sites"] = first_of(finding.sites, detail.of(max_sites), [&](const Site& one) {
        return site_json(one, whole(one.bytes_per_unit), tree);
    });
    const std::uint64_t start = finding.sites.empty() ? 0 : dump.members().at(process).info.wall_clock_ns;
    json["sources"] = first_of(frames_to_quote(finding), max_sources, [&](const Frame* frame) {
        const Excerpt excerpt = read_excerpt(*frame, start);
        return Json{{"place", text(label_of(*frame))},
                    {"line", frame->line},
                    {"first", excerpt.first_line},
                    {"lines", first_of(excerpt.lines, SIZE_MAX, [](auto& line) { return text(line); })},
                    {"problem", excerpt.problem}};
    });
    return json;
}

}  // namespace stepleak::analyzer::page
