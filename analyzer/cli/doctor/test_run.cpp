#include "cli/doctor/test_run.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <thread>

#include "cli/job.hpp"
#include "run/liveness.hpp"
#include "run/timeline.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::uint64_t enough_steps = 3;
constexpr auto time_to_end = 3s;

volatile std::sig_atomic_t is_interrupted = 0;

pid_t start(std::vector<std::string> command, const std::string& log) {
    const std::vector<char*> words = argv_of(command);
    posix_spawn_file_actions_t streams;
    ::posix_spawn_file_actions_init(&streams);
    ::posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                       0600);
    ::posix_spawn_file_actions_adddup2(&streams, STDOUT_FILENO, STDERR_FILENO);
    pid_t job = 0;
    const int error = ::posix_spawnp(&job, words.front(), &streams, nullptr, words.data(), environ);
    ::posix_spawn_file_actions_destroy(&streams);
    if (error != 0) throw Error(fmt::format("cannot run {}: {}", command.front(), error_in_words(error)));
    return job;
}

std::vector<int> descendants() {
    std::multimap<int, int> children;
    std::error_code error;
    for (fs::directory_iterator entry("/proc", error), end; !error && entry != end; entry.increment(error)) {
        const std::string name = entry->path().filename();
        int pid = 0;
        std::from_chars(name.data(), name.data() + name.size(), pid);
        if (const auto process = pid > 0 ? look_up_process(pid) : std::nullopt)
            children.emplace(process->parent, pid);
    }
    std::vector<int> found = {::getpid()};
    for (std::size_t next = 0; next < found.size(); ++next) {
        for (auto child = children.extract(found[next]); child; child = children.extract(found[next]))
            found.push_back(child.mapped());
    }
    found.erase(found.begin());
    return found;
}

void stop_descendants() {
    for (const int pid : descendants()) ::kill(pid, SIGTERM);
    const auto deadline = Clock::now() + time_to_end;
    for (auto left = descendants(); !left.empty() && Clock::now() < deadline + time_to_end;
         left = descendants()) {
        if (Clock::now() > deadline) std::ranges::for_each(left, [](int pid) { ::kill(pid, SIGKILL); });
        std::this_thread::sleep_for(20ms);
    }
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
}

// The latest look at each program counts, since an early one may come before the loader has done its work.
class StrayFinder {
public:
    void look() {
        for (const int pid : descendants()) {
            const std::string path = program_of(pid);
            if (path.empty() || sightings_[{pid, path}].has_shim) continue;
            const std::string variables = read_process_file(pid, "environ");
            const std::string maps = read_process_file(pid, "maps");
            if (maps.empty() || program_of(pid) != path) continue;
            sightings_[{pid, path}] = {
                .has_shim = has(maps, "libstepleak.so"),
                .lost_preload = has(maps, "/libc") && !has(variables, "libstepleak.so"),
            };
        }
    }

    [[nodiscard]] std::vector<Stray> strays() const {
        std::vector<Stray> strays;
        for (const auto& [key, sighting] : sightings_) {
            if (!sighting.has_shim) strays.push_back({key.second, sighting.lost_preload});
        }
        return strays;
    }

private:
    struct Sighting {
        bool has_shim = false;
        bool lost_preload = false;
    };

    static bool has(const std::string& text, const char* word) {
        return text.find(word) != std::string::npos;
    }

    static std::string program_of(int pid) {
        std::error_code ignored;
        return fs::read_symlink(fmt::format("/proc/{}/exe", pid), ignored);
    }

    std::map<std::pair<int, std::string>, Sighting> sightings_;
};

std::optional<Dump> read_recording(const std::string& dump) {
    try {
        return Dump(dump, {});
    } catch (const Error&) {
        return {};
    }
}

bool has_enough_steps(const std::optional<Dump>& dump) {
    return dump && std::ranges::any_of(dump->members(), [](const Member& member) {
               const StepKind* kind = chosen_steps(member.info, {});
               return kind != nullptr && kind->count >= enough_steps;
           });
}

std::string last_line(const std::string& path) {
    constexpr std::uint64_t max_size = 300;
    const RawFile file(path);
    const auto bytes = file.read(file.size() - std::min(file.size(), max_size), max_size);
    std::string text(bytes.begin(), bytes.end());
    text.erase(text.find_last_not_of("\r\n ") + 1);
    return text.substr(text.find_last_of("\r\n") + 1);
}

}  // namespace

Scratch::Scratch() {
    std::error_code error;
    const fs::path parent = fs::temp_directory_path(error);
    if (!error) path_ = fs::absolute(parent) / "stepleak-doctor-XXXXXX";
    if (error || ::mkdtemp(path_.data()) == nullptr) {
        throw Error(fmt::format("cannot make a temporary folder: {}; set TMPDIR to a writable one",
                                error ? error.message() : error_in_words()));
    }
}

Scratch::~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

TestRun test_run(const std::vector<std::string>& command, const std::string& preload, const Scratch& scratch,
                 std::chrono::duration<double> limit) {
    const std::string dump = scratch.path() + "/dump";
    const std::string log = scratch.path() + "/output";
    ::setenv("LD_PRELOAD", preload.c_str(), 1);
    ::setenv("STEPLEAK_DIR", dump.c_str(), 1);
    ::setenv("STEPLEAK_RUN", "doctor", 1);
    ::unsetenv("STEPLEAK_DISABLE");
    // Orphans stay our descendants, so that they are seen and stopped too.
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);

    for (const int signal : {SIGINT, SIGTERM})
        static_cast<void>(std::signal(signal, [](int) { is_interrupted = 1; }));

    const auto started = Clock::now();
    const pid_t job = start(command, log);
    TestRun run;
    StrayFinder finder;
    for (auto next_reading = started + 1s; Clock::now() - started < limit && is_interrupted == 0;) {
        finder.look();
        if (int status = 0; ::waitpid(job, &status, WNOHANG) == job) {
            run.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            break;
        }
        if (Clock::now() > next_reading) {
            if (has_enough_steps(read_recording(dump))) break;
            next_reading = Clock::now() + 1s;
        }
        std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - started) / 20, 2ms, 50ms));
    }
    run.seconds = std::chrono::duration<double>(Clock::now() - started).count();
    stop_descendants();
    run.last_output = last_line(log);
    run.strays = finder.strays();
    run.recording = read_recording(dump);
    return run;
}

}  // namespace stepleak::analyzer
