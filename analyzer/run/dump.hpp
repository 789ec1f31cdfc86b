#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "run/run.hpp"
#include "run/selection.hpp"
#include "run/timeline.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {

// The selected run of a folder, a file or a pack. Every command reads through this. It holds the small facts
// of all processes, and loads one in full when asked. Thread-safe.
class Dump {
public:
    // A folder is searched with its subfolders. Throws Error if the path is missing or none of its files is
    // readable. A folder without files gives a run with no members and a gap.
    Dump(std::string path, Selection selection);

    // Another run in the same folder, with all its ranks and its own kind of steps.
    Dump(const Dump& folder, const OtherCommand& other);

    [[nodiscard]] const std::string& path() const { return path_; }  // As the user wrote it.
    [[nodiscard]] const Selection& selection() const { return selection_; }
    [[nodiscard]] const Run& run() const { return run_; }
    [[nodiscard]] const std::vector<Member>& members() const { return run_.members; }
    [[nodiscard]] const std::shared_ptr<const Pack>& pack() const { return pack_; }  // Null unless it is one.
    [[nodiscard]] Symbolizer& symbolizer() const { return *symbolizer_; }

    // The built-in ones, and those that its processes declare.
    [[nodiscard]] std::set<Domain> domains() const;

    // How many may load a process each at the same time.
    [[nodiscard]] std::size_t threads() const;

    [[nodiscard]] Process load(const Member& member) const;

    // A worker or helper is placed on the steps of the main process above it, if that takes enough for a
    // verdict.
    [[nodiscard]] Timeline timeline(const Member& member, const Process& process) const;

    // Why the run has no main process.
    [[nodiscard]] Refusal lacks_job() const {
        return Refusal(run_.gaps.empty() ? remark::Plain::only_launchers : run_.gaps.front());
    }

private:
    void read(const std::vector<std::string>& files);

    std::string path_;
    Selection selection_;
    std::shared_ptr<const Pack> pack_;
    Run run_;
    std::unique_ptr<Symbolizer> symbolizer_;
};

// What `--steps` may be for these processes, in the spelling that Selection needs. Throws Error for another
// word.
std::string choose_steps(std::string_view word, std::span<const Member> members);

bool holds_files(const std::string& folder);

// Whether the file of that process says that it ended with this status, or by this signal if that is not 0.
bool records_its_end(const std::string& folder, const std::string& token, int pid, int status, int signal);

// The processes with this token. They are not linked, and have no roles.
std::vector<Member> members_of_launch(const std::string& folder, const std::string& token);

// Whether any file of the folder has this STEPLEAK_RUN token.
bool holds_launch(const std::string& folder, const std::string& token);

}  // namespace stepleak::analyzer
