// A line for each stack, outermost frame first: "domain;frame;frame bytes". No count may be negative.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "output/export/data.hpp"

namespace stepleak::analyzer {
namespace {

std::string folded_name(const Frame& frame) {
    const std::string name = replace_all(printable(label_of(frame)), ';', ":");
    // A number before the count would be read as a second count.
    const bool ends_in_number = name.find_last_not_of("0123456789.") == name.rfind(' ');
    return ends_in_number ? name + '_' : name;
}

Exported export_folded(const ExportRequest& request) {
    const Profile profile = make_profile(request);
    std::vector<std::string> names(profile.tree.frames().size());
    std::ranges::transform(profile.tree.frames(), names.begin(), folded_name);

    Exported exported{"", profile.warnings};
    std::string& text = exported.content;
    for (const auto& [key, live] : profile.samples) {
        if (live.bytes <= 0) continue;
        text += folded_name(label_frame(key.first.name()));
        const auto stack = profile.tree.stack_of(key.second);
        std::for_each(stack.rbegin(), stack.rend(),
                      [&](auto frame) { text.append(";").append(names[frame]); });
        text += fmt::format(" {}\n", live.bytes);
    }
    return exported;
}

const ExportFormat folded_stacks("folded", {".folded"}, {.run = export_folded, .is_profile = true});

}  // namespace
}  // namespace stepleak::analyzer
