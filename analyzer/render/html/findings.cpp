#include "render/html/findings.hpp"

#include "explain/tensors.hpp"
#include "model/process.hpp"
#include "render/describe.hpp"
#include "render/html/source.hpp"
#include "render/stacks.hpp"
#include "render/words.hpp"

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
    for (const Site* site : telling_sites(finding)) add(blamed_frame(*site));
    return frames;
}

// 0 if its first record is damaged.
std::uint64_t start_time(const ProcessSummary& process) {
    try {
        return read_process_record(process.path).wall_clock_ns;
    } catch (const MalformedRecord&) {
        return 0;
    }
}

Json holder_json(const Holder& holder, Detail detail) {
    const auto path = [&](const std::vector<std::string>& names) {
        Json json = first_of(names, max_list, [](const std::string& name) { return text(name); });
        if (names.size() > max_list) json.back() = "... " + text(names.back());
        return json;
    };
    return {{"kind", name_of(holder.kind)},
            {"detail", text(holder.detail, max_sentence)},
            {"path", path(holder.path)},
            {"others", first_of(holder.other_paths, detail.of(max_sites), path)}};
}

}  // namespace

std::size_t largest_share(const Finding& finding) {
    const auto share = std::ranges::max_element(finding.shares, {}, &Share::bytes_per_unit);
    return share == finding.shares.end() ? 0 : share->process;
}

Json finding_json(const Finding& finding, const Report& report, Detail detail, CallTree& tree) {
    const std::size_t process = largest_share(finding);
    Json json = {{"id", finding.id},
                 {"gating", finding.gating},
                 {"summary", text(finding.summary, max_sentence)},
                 {"growth", growth_phrase(finding, report)},
                 {"advice", text(finding.advice, max_sentence)},
                 {"unit", name_of(finding.unit)},
                 {"from", finding.from},
                 {"to", finding.to},
                 {"process", process},
                 {"processCount", finding.shares.size()},
                 {"curve", curve_json(finding.curve, SIZE_MAX)},
                 {"holder", holder_json(finding.holder, detail)},
                 {"siteCount", finding.site_count}};
    if (finding.excuse)
        json["excuse"] = text(finding.excuse->kind + ": " + finding.excuse->reason, max_sentence);
    json["objects"] = first_of(finding.objects, detail.of(max_sites), [](const ObjectGrowth& object) {
        return Json{{"type", text(object.type)},
                    {"count", count_in_words(object.per_unit, "")},
                    {"bytes", whole(object.bytes_per_unit)},
                    {"tensor", object.tensor ? text(tensor_and_name(*object.tensor)) : ""}};
    });
    json["sites"] = first_of(finding.sites, detail.of(max_sites), [&](const Site& one) {
        return site_json(one, whole(one.bytes_per_unit), tree);
    });
    const std::uint64_t start = finding.sites.empty() ? 0 : start_time(report.processes.at(process));
    json["sources"] = first_of(frames_to_quote(finding), max_sources, [&](const Frame* frame) {
        const Excerpt excerpt = read_excerpt(*frame, start);
        return Json{{"place", text(frame_in_words(*frame))},
                    {"line", frame->line},
                    {"first", excerpt.first_line},
                    {"lines", first_of(excerpt.lines, SIZE_MAX, [](auto& line) { return text(line); })},
                    {"problem", excerpt.problem}};
    });
    return json;
}

}  // namespace stepleak::analyzer::page
