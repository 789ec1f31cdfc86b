#include "cli/run_ending.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "run/dump.hpp"
#include "run/liveness.hpp"

namespace stepleak::analyzer {

void wait_for_other_ranks(const std::string& folder, const std::string& token, bool is_quiet) {
    constexpr timespec interval{0, 50'000'000};
    constexpr int turns_before_message = 60;
    constexpr int most_turns = 1200;
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) return;
    std::vector<Member> ranks = running_members(folder, token);
    // A rank's helpers have inherited its variables.
    std::erase_if(ranks, [](const Member& member) {
        const ProcessInfo& info = member.info;
        return info.number_property("world_size").value_or(0) < 2 ||
               (info.property("rank_source") != "torch.distributed" && info.count(Boundary::step) == 0);
    });
    sigset_t endings;
    ::sigemptyset(&endings);
    for (const int signal : {SIGINT, SIGTERM}) ::sigaddset(&endings, signal);
    for (int turn = 0; turn < most_turns && std::ranges::any_of(ranks, is_seen_running); ++turn) {
        if (turn == turns_before_message && !is_quiet)
            print_message("waiting up to a minute for the job's other ranks; Ctrl-C goes on without them");
        if (::sigtimedwait(&endings, nullptr, &interval) > 0) return;
    }
}

void withdraw_from_deepspeed_file(const std::map<std::string, std::string>& variables) {
    constexpr const char* path = ".deepspeed_env";
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
    std::vector<std::string> lines;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) lines.push_back(line + (file.eof() ? "" : "\n"));
    if (std::ranges::count(lines, fmt::format("STEPLEAK_RUN={}\n", variables.at("STEPLEAK_RUN"))) == 0)
        return;
    for (const auto& [name, value] : variables) {
        const char* own = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
        std::ranges::replace(lines, fmt::format("{}={}\n", name, value),
                             own != nullptr ? fmt::format("{}={}\n", name, own) : "");
    }
    std::string text;
    for (const std::string& line : lines) text += line;
    write_output(path, text);
}

}  // namespace stepleak::analyzer
