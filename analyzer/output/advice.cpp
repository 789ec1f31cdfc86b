#include "output/advice.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/pattern.hpp"
#include "output/provenance.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

using Reach = Handle::Reach;

std::string_view advice_for(DriftKind kind) {
    switch (kind) {
        case DriftKind::copy_on_write:
            return "keep the data in one NumPy array, tensor or Arrow table, and not as many Python objects: "
                   "reading an object writes to its page";
        case DriftKind::first_touch:
            return "make the block smaller, or map a file in its place";
        case DriftKind::unrecorded:
            return "let the child keep LD_PRELOAD and the STEPLEAK_ variables, to see its lines";
        case DriftKind::step_peak:
            return "cap the size of the batch or the sequence; if it is meant to rise for a while, run past "
                   "that";
        case DriftKind::descriptors:
            return "close what this line opens, with a `with` block or os.close()";
        case DriftKind::threads:
            return "let the threads that this line starts end, and join them; or use a pool";
        case DriftKind::processes:
            return "end the processes that this line starts, and wait for them; or use a pool";
        case DriftKind::heap_slack:
            return "preload jemalloc, or set MALLOC_MMAP_THRESHOLD_=65536, so that free space is given back";
        default:
            return "look for the causes named above, or raise max-unexplained";
    }
}

std::string_view advice_for_count(Resource resource) {
    if (resource.kind == Resource::Kind::descriptors) return advice_for(DriftKind::descriptors);
    return advice_for(resource.kind == Resource::Kind::threads ? DriftKind::threads : DriftKind::processes);
}

class Adviser {
public:
    Adviser(const Holder& holder, std::span<const Site> sites, const Versions& versions)
        : holder_(holder),
          handle_(holder.handle),
          frames_(sites.empty() ? std::span<const Frame>{} : sites.front().frames),
          versions_(versions) {
        // A library that only made an object has not put it into Python's container. One that did makes all.
        constexpr double min_share = 0.8;
        const std::string library = library_in_stack();
        const auto made = std::ranges::count_if(sites, [&](const Site& site) {
            return std::ranges::count(site.frames, library, &Frame::package) > 0;
        });
        may_blame_stack_ =
            holder.kind != HolderKind::python ||
            (!library.empty() && static_cast<double>(made) >= min_share * static_cast<double>(sites.size()));
    }

    [[nodiscard]] std::string advice() const {
        return holder_.remedy_rule != nullptr ? of(*holder_.remedy_rule) : general();
    }

    [[nodiscard]] std::string of(const Rule& rule) const {
        const std::string bound =
            handle_.reach == Reach::none && knows_library()
                ? fmt::format("; the fault is in {}, so update it or report this", library())
                : ", or give it a small maxsize";
        return fmt::format(fmt::runtime(rule.advice), fmt::arg("general", general()),
                           fmt::arg("handle", handle()), fmt::arg("bound", bound));
    }

private:
    [[nodiscard]] std::string handle() const { return handle_.name.empty() ? "it" : handle_.name; }

    // The innermost frame that is a library's, below the blamed line.
    [[nodiscard]] std::string library_in_stack() const {
        if (!may_blame_stack_) return "";
        const Frame* blamed = blamed_frame(frames_);
        const std::span inner(frames_.data(),
                              blamed != nullptr ? blamed + (blamed->user ? 0 : 1) : frames_.data());
        const auto is_holders = [&](const Frame& frame) {
            return !frame.module.empty() && frame.module == holder_.library;
        };
        const auto has_package = [](const Frame& frame) { return !frame.package.empty(); };
        const auto is_native_library = [](const Frame& frame) {
            return !frame.module.empty() && !is_runtime(frame);
        };
        // A thread starts in whichever copy of the C++ library was loaded first.
        const auto innermost = std::ranges::find_if(inner, has_package);
        if (only_started_thread(frames_) && innermost != inner.end()) return innermost->package;
        // The outermost is the one that the user has called, and knows.
        auto frame = std::find_if(inner.rbegin(), inner.rend(), has_package);
        if (frame != inner.rend()) return frame->package;
        frame = std::find_if(inner.rbegin(), inner.rend(), is_holders);
        if (frame == inner.rend()) frame = std::find_if(inner.rbegin(), inner.rend(), is_native_library);
        return frame != inner.rend() ? frame->module : holder_.library;
    }

    [[nodiscard]] bool knows_library() const {
        return !handle_.package.empty() || !library_in_stack().empty();
    }

    // "torch 2.10.0"
    [[nodiscard]] std::string library() const {
        const std::string name = handle_.package.empty() ? library_in_stack() : handle_.package;
        return name.empty() ? "the library" : package_in_words(name, versions_);
    }

    [[nodiscard]] std::string call() const {
        return only_started_thread(frames_) ? "the thread that this line started" : "the call on this line";
    }

    [[nodiscard]] std::string for_container() const {
        constexpr std::string_view no_collection = "gc.collect() will not help";
        if (handle_.reach >= Reach::container || (handle_.package.empty() && handle_.name.empty())) {
            if (holder_.capacity && holder_.capacity->kind == Capacity::Kind::container)
                return fmt::format("lower the capacity of {}, or keep less of each item", handle());
            return fmt::format("stop adding to {}, drop each item once it is used, or keep less of each; {}",
                               handle(), no_collection);
        }
        if (handle_.reach == Reach::outside) {
            const std::string update =
                handle_.package.empty() ? "" : fmt::format("; if it should not, update {}", library());
            return fmt::format(
                "{} keeps these for as long as it lives: replace it with a new one now and then, or use its "
                "own way to clear or bound it{}",
                handle(), update);
        }
        if (!knows_library()) {
            return fmt::format(
                "the module {} keeps what this line gives it: do that once, or undo it when you are done",
                handle_.name.substr(0, handle_.name.find('.')));
        }
        return fmt::format(
            "{0} keeps these for itself: make {1} once and reuse its result, or undo it when you are "
            "done; if neither can be, the fault is in {0}, so update it or report this",
            library(), call());
    }

    [[nodiscard]] std::string for_cycle() const {
        if (handle_.reach == Reach::own) {
            return fmt::format(
                "break the cycle: delete {} when you are done with it, or make the way back a weak "
                "reference; gc.collect() frees it too",
                handle());
        }
        if (handle_.package.empty() || holder_.cycle.empty())
            return "break the cycle when you are done with the object, or call gc.collect() after dropping "
                   "it";
        return fmt::format("call gc.collect() after dropping each {}, since {} makes it refer to itself",
                           holder_.cycle.front().name, library());
    }

    // A cache has no handle to give back. One that is not called a cache may still be one.
    [[nodiscard]] std::string for_native_keeper() const {
        if (!knows_library()) {
            return fmt::format(
                "native code keeps these: if {} makes or registers something that can be released, do so; "
                "`stepleak why` has the whole stack",
                call());
        }
        const auto is_in_cache = [](const Frame& frame) {
            return frame.kind == FrameKind::native &&
                   (occurs_in("*cache*", frame.function) || occurs_in("*Cache*", frame.function));
        };
        if (std::ranges::any_of(frames_, is_in_cache)) {
            return fmt::format(
                "{0} keeps these in a cache of its own: give {1} fewer different inputs, or bound the "
                "cache if it has a setting; otherwise the fault is in {0}",
                library(), call());
        }
        return fmt::format(
            "{0} keeps these in its own memory: if {1} gives you a handle, release it; if it is a "
            "cache, give it fewer different inputs; otherwise the fault is in {0}",
            library(), call());
    }

    [[nodiscard]] std::string for_lost_object() const {
        if (!holder_.loser) {
            return "native code lost a reference, but in which call is not known, and the allocating line "
                   "may be "
                   "innocent: suspect the libraries that are given these objects; gc.collect() will not help";
        }
        std::vector<std::string> names;
        for (const std::string& name : holder_.loser->libraries)
            names.push_back(package_in_words(name, versions_));
        if (names.empty())
            return "the native code that this line calls loses a reference: update or fix it; gc.collect() "
                   "will not help";
        return fmt::format(
            "the fault is in {}, which loses a reference in this call: update it or report this; "
            "gc.collect() will not help",
            joined(names, " or "));
    }

    [[nodiscard]] std::string general() const {
        switch (holder_.remedy) {
            case Hold::unknown:
                return "";
            case Hold::container:
            case Hold::dropped_since:
                return for_container();
            case Hold::rebuilt:
                return "this line makes it anew and larger, as concatenating does: write the parts out, or "
                       "keep only "
                       "the latest; if its size is meant to rise for a while, run past that";
            case Hold::chain:
                return "cut the chain where the path repeats: keep only what you need of the link before, or "
                       "refer to "
                       "it weakly; gc.collect() will not help";
            case Hold::unreturned_calls:
                return "let the threads that run this function end, or replace its recursion with a loop; "
                       "gc.collect() will not help";
            case Hold::cycle:
                return for_cycle();
            case Hold::hidden_reference:
                return handle_.reach == Reach::none ? for_container()
                                                    : fmt::format(
                                                          "drop or reset {}, whose native part refers to "
                                                          "them; gc.collect() will not help",
                                                          handle());
            case Hold::lost_cycle:
                return fmt::format(
                    "the collector cannot see this cycle, so gc.collect() will not help: avoid the call "
                    "that makes it, or update {}",
                    library());
            case Hold::lost_object:
                return for_lost_object();
            case Hold::lost_block:
                if (library_in_stack().empty())
                    return "keep the pointer that the allocating call returns, and free it";
                return fmt::format(
                    "if {} returns a pointer or a handle, keep it and free it; otherwise the fault is in "
                    "{}, which lost it: update it or report this",
                    call(), library());
            default:
                return for_native_keeper();
        }
    }

    const Holder& holder_;
    const Handle& handle_;
    std::span<const Frame> frames_;
    const Versions& versions_;
    bool may_blame_stack_ = true;
};

bool pins_with_tensors(const Finding& finding) {
    const Kept* kept = finding.as<Kept>();
    return finding.mechanism() == Mechanism::fragmentation && finding.holder.remedy_rule == nullptr &&
           (finding.sites.front().domain.contents() == Contents::arrays ||
            (kept != nullptr && kept->object.tensor));
}

}  // namespace

std::string advice_in_words(const Finding& finding) {
    const Rule* rule = finding.rule();
    if ((finding.excuse && finding.excuse->kind == Excuse::Kind::bound_fits) ||
        (rule != nullptr && rule->is_bounded()))
        return "nothing; a longer run would show it level off";
    const std::span frames = finding.sites.empty() ? std::span<const Frame>{} : finding.sites.front().frames;
    const Adviser adviser(finding.holder, finding.sites, *finding.versions);
    if (rule != nullptr) return adviser.of(*rule);
    if (const auto* again = finding.as<Recompilation>()) return adviser.of(*again->rule);
    if (finding.as<Communicators>() != nullptr) return adviser.of(*rule_for(Sign::communicators));
    if (finding.resource.is_counted() && finding.sites.empty())
        return "see what they are while the job runs, with `lsof -p PID` for files and `pstree -p PID` for "
               "threads and children";
    // A kept object closes its file when it goes, but a thread or a child does not end.
    const bool goes_with_holder =
        finding.holder.kind == HolderKind::python &&
        (finding.resource.kind == Resource::Kind::descriptors || finding.holder.rule != nullptr);
    if (finding.resource.is_counted() && !goes_with_holder)
        return std::string(advice_for_count(finding.resource));
    if (const auto* drift = finding.as<Drift>()) return std::string(advice_for(drift->kind));
    if (finding.as<Breach>() != nullptr)
        return "`stepleak peak` shows what was live then; reduce that, or raise max-peak";
    if (pins_with_tensors(finding))
        return "keep a number (tensor.item()) and not the tensor, or copy the values into one tensor that is "
               "made up front";
    if (finding.holder.remedy != Hold::unknown || finding.holder.remedy_rule != nullptr)
        return adviser.advice();
    if (finding.resource.kind == Resource::Kind::shared_memory)
        return "remove or unmap what this line creates once it has been read";
    if (frames.empty()) return "record again with --exact to find the line";
    if (only_started_thread(frames))
        return "this line only started the thread: look at the work that it is given";
    return finding.is_one_buffer() ? "empty or bound the buffer that this line appends to"
                                   : "find what keeps the result of this line, and drop or free it";
}

std::string advice_in_words(const Holder& holder) { return Adviser(holder, {}, {}).advice(); }

}  // namespace stepleak::analyzer
