#include "cli/run_ending.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "run/liveness.hpp"

namespace stepleak::analyzer {
namespace {

using Variables = std::map<std::string, std::string>;

// A wrapper may have added its own libraries to ours.
std::string without_ours(std::string line, const Variables& variables) {
    const std::string& preloaded = variables.at("LD_PRELOAD");
    const std::string shim = preloaded.substr(0, preloaded.find(':'));
    for (const auto& [name, value] : variables) {
        if (line != fmt::format("{}={}\n", name, value)) continue;
        const char* own = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
        return own != nullptr ? fmt::format("{}={}\n", name, own) : "";
    }
    if (const std::size_t start = line.find(shim); line.starts_with("LD_PRELOAD=") && start != line.npos)
        line.erase(start, shim.size() + (line[start + shim.size()] == ':' ? 1 : 0));
    return line;
}

void withdraw_from(const std::filesystem::path& path, const Variables& variables) {
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
    std::vector<std::string> lines;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) lines.push_back(line + (file.eof() ? "" : "\n"));
    if (std::ranges::count(lines, fmt::format("STEPLEAK_RUN={}\n", variables.at("STEPLEAK_RUN"))) == 0)
        return;
    std::string text;
    for (const std::string& line : lines) text += without_ours(line, variables);
    write_output(path, text);
}

}  // namespace

void wait_for_other_ranks(std::vector<Member> members, bool is_quiet) {
    constexpr timespec interval{0, 50'000'000};
    constexpr int turns_before_message = 60;
    constexpr int most_turns = 1200;
    // A rank's helpers have inherited its variables.
    std::erase_if(members, [](const Member& member) {
        const ProcessInfo& info = member.info;
        return info.number_property("world_size").value_or(0) < 2 ||
               (info.property("rank_source") != "torch.distributed" && info.count(Boundary::step) == 0);
    });
    sigset_t endings;
    ::sigemptyset(&endings);
    for (const int signal : {SIGINT, SIGTERM}) ::sigaddset(&endings, signal);
    for (int turn = 0; turn < most_turns && std::ranges::any_of(members, is_seen_running); ++turn) {
        if (turn == turns_before_message && !is_quiet)
            print_message("waiting up to a minute for the job's other ranks; Ctrl-C goes on without them");
        if (::sigtimedwait(&endings, nullptr, &interval) > 0) return;
    }
}

void withdraw_from_deepspeed_files(const std::vector<Member>& members, const Variables& variables) {
    std::set<std::filesystem::path> folders = {"."};
    for (const Member& member : members) folders.insert(member.info.property("directory"));
    for (const std::filesystem::path& folder : folders) withdraw_from(folder / ".deepspeed_env", variables);
}

}  // namespace stepleak::analyzer
