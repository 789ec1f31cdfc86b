#include "findings/losers.hpp"

#include <algorithm>
#include <set>

namespace stepleak::analyzer {
namespace {

constexpr double min_agreement = 2.0 / 3;

const Frame* innermost_python(std::span<const Frame> frames) {
    const auto frame = std::ranges::find(frames, FrameKind::python, &Frame::kind);
    return frame != frames.end() ? &*frame : nullptr;
}

// The library that a Python line has called into, by the outermost of the native frames inside it.
std::string callee_of(std::span<const Frame> frames) {
    const Frame* python = innermost_python(frames);
    for (std::size_t i = python != nullptr ? python - frames.data() : 0; i-- > 0;) {
        if (!frames[i].package.empty()) return frames[i].package;
        if (!frames[i].module.empty() && !is_runtime(frames[i])) return frames[i].module;
    }
    return "";
}

}  // namespace

std::optional<Loser> find_loser(const Subject& subject, const Sites& births, const HolderPath& path) {
    const Process& process = subject.process;
    const auto frames_of = [&](SiteId id) {
        const SiteHistory* site = process.site(id);
        return site != nullptr ? subject.symbolizer.frames(process, site->stack) : std::vector<Frame>{};
    };
    std::map<std::string, std::vector<const LostReference*>> by_line;
    double count = 0;
    const auto is_born_here = [&](const LostReference& lost) {
        return std::ranges::count(births, lost.birth, &SiteHistory::id) > 0;
    };
    // A type alone may be that of another finding too, so then all must agree.
    const bool goes_by_type = std::ranges::none_of(process.lost_references, is_born_here);
    for (const LostReference& lost : process.lost_references) {
        const std::vector<Frame> frames = frames_of(lost.line);
        const bool is_own =
            goes_by_type ? !path.empty() && lost.type == path.front().name : is_born_here(lost);
        if (!is_own || frames.empty()) continue;
        by_line[label_of(frames.front())].push_back(&lost);
        ++count;
    }
    const auto most =
        std::ranges::max_element(by_line, {}, [](const auto& line) { return line.second.size(); });
    if (most == by_line.end() ||
        static_cast<double>(most->second.size()) < (goes_by_type ? 1 : min_agreement) * count)
        return std::nullopt;

    Loser loser{frames_of(most->second.front()->line), {}};
    std::set<std::string> libraries;
    for (const LostReference* lost : most->second) {
        for (const SiteId witness : lost->witnesses) libraries.insert(callee_of(frames_of(witness)));
    }
    libraries.erase("");
    // A library's own Python code stands for the native code that it calls.
    if (const std::string& package = loser.frames.front().package; !package.empty()) libraries = {package};
    loser.libraries.assign(libraries.begin(), libraries.end());
    return loser;
}

void note_if_birthplace(Loser& loser, const Site& first) {
    const Frame* line = innermost_python(first.frames);
    loser.is_birthplace = line != nullptr && label_of(*line) == label_of(loser.frames.front());
    if (loser.is_birthplace) loser.frames = first.frames;
}

}  // namespace stepleak::analyzer
