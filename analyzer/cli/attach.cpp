// `attach` records a job that is already running, shows how that goes, and reports on it.
#include <fcntl.h>
#include <fmt/core.h>

#include <charconv>
#include <csignal>
#include <future>

#include "attach/attachment.hpp"
#include "base/progress.hpp"
#include "base/quantity.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/recording.hpp"
#include "cli/shim_path.hpp"
#include "output/views.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::array endings = {SIGINT, SIGTERM, SIGHUP};

int parse_pid(std::string_view text) {
    int pid = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), pid);
    if (error != std::errc{} || end != text.end() || pid <= 0)
        throw Error(
            fmt::format("'{}' is no process id; give one number, such as `pgrep -of train.py` prints", text));
    return pid;
}

// Removes the folder again if it made it and nothing came into it.
class DumpFolder {
public:
    explicit DumpFolder(const std::string& given) : path(fs::absolute(given).lexically_normal()) {
        std::error_code error;
        is_new_ = fs::create_directories(path, error);
        if (is_new_) fs::permissions(path, fs::perms::owner_all, error);
        if (error || ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0)
            throw Error(fmt::format("cannot write to {}: {}; choose another folder with -o", given,
                                    error ? error.message() : error_in_words()));
    }
    ~DumpFolder() {
        if (is_new_) ::rmdir(path.c_str());
    }
    DumpFolder(const DumpFolder&) = delete;
    DumpFolder& operator=(const DumpFolder&) = delete;
    DumpFolder(DumpFolder&&) = delete;
    DumpFolder& operator=(DumpFolder&&) = delete;

    const fs::path path;

private:
    bool is_new_;
};

// One line on what has been recorded so far. It is worked out beside the attaching, in a tenth of the time.
class Status {
public:
    Status(const Arguments& given, const Selection& selection, const Policy& policy)
        : given_(given), selection_(selection), policy_(policy) {}

    void update() {
        const auto now = Clock::now();
        if (!line_.valid() && now >= next_) {
            next_ = now;
            line_ = std::async(std::launch::async, [this] { return describe(); });
        }
        if (!line_.valid() || line_.wait_for(0s) != std::future_status::ready) return;
        const bool redraws = can_redraw(STDERR_FILENO);
        next_ = now + std::max<Clock::duration>({1s, 9 * (now - next_), redraws ? 0s : (now - start_) / 2});
        const std::string line = line_.get();
        // The terminal cuts a line that it does not wrap.
        write_all(STDERR_FILENO, redraws ? "\r\x1b[K\x1b[?7l" + line + "\x1b[?7h" : line + '\n');
        is_shown_ = redraws;
    }

    void wipe() {
        if (std::exchange(is_shown_, false)) write_all(STDERR_FILENO, "\r\x1b[K");
    }

private:
    [[nodiscard]] std::string describe() const {
        try {
            std::string line = render_watch_line(judge(Dump(given_.folder, selection_), policy_));
            line.pop_back();
            return line;
        } catch (const Error&) {
            return "starting";
        }
    }

    const Arguments& given_;
    const Selection& selection_;
    const Policy& policy_;
    Clock::time_point start_ = Clock::now();
    Clock::time_point next_ = start_ + 2s;
    bool is_shown_ = false;
    std::future<std::string> line_;
};

attach::Request request_for(const Arguments& given, const Policy& policy, const std::string& run) {
    const Limits& limits = policy.config.limits;
    attach::Request request{.exact = given.exact,
                            .max_dump_size = max_dump_size(given),
                            .limit_per_step = limit_for_shim(limits, Unit::step),
                            .limit_per_trial = limit_for_shim(limits, Unit::trial),
                            .limit_per_second = limit_for_shim(limits, Unit::second)};
    run.copy(request.run.data(), request.run.size() - 1);
    return request;
}

// Until a signal comes, the time is up, or the job has ended.
void record(Attachment& attachment, const Arguments& given, Status& status, const sigset_t& signals) {
    constexpr timespec interval{0, 100'000'000};
    constexpr timespec no_time{0, 5'000'000};
    const std::chrono::duration<double> duration(given.duration.empty() ? 1e9
                                                                        : parse_seconds(given.duration));
    std::optional<Clock::time_point> start;
    do {
        attachment.follow();
        if (!attachment.is_complete()) continue;
        for (const std::string& warning : attachment.take_warnings()) {
            status.wipe();
            print_message(warning);
        }
        if (!start && !given.quiet) {
            print_message(fmt::format("recording {} to {}; Ctrl-C lets go{}",
                                      count_in_words(attachment.recording_count(), "process"), given.folder,
                                      given.duration.empty() ? "" : " before the time is up"));
        }
        start = start.value_or(Clock::now());
        if (attachment.recording_count() == 0 || Clock::now() - *start >= duration) break;
        if (!given.quiet) status.update();
    } while (::sigtimedwait(&signals, nullptr, start ? &interval : &no_time) < 0);
    status.wipe();
}

}  // namespace

int attach_command(const Arguments& given) {
    const int pid = parse_pid(given.pid);
    if (given.folder.empty()) throw Error("-o needs the name of a folder");
    if (!given.duration.empty()) parse_seconds(given.duration);
    const Policy policy = given.read_policy(built_in_domains());
    Selection selection = given.selection();
    choose_steps(selection.steps, {});
    selection.run = new_run_name();
    if (const std::string root = proc_path(pid, "root");
        Workplace::key_of(pid) != Workplace::key_of(::getpid()))
        selection.symbol_folders.push_back(root);

    sigset_t signals;
    ::sigemptyset(&signals);
    for (const int signal : endings) ::sigaddset(&signals, signal);
    sigset_t blocked = signals;
    ::sigaddset(&blocked, SIGCHLD);
    ::sigaddset(&blocked, SIGPIPE);
    ::pthread_sigmask(SIG_BLOCK, &blocked, nullptr);

    const DumpFolder folder(given.folder);
    {
        Status status(given, selection, policy);
        Attachment attachment(pid, folder.path, find_shim(), request_for(given, policy, selection.run));
        record(attachment, given, status, signals);
        attachment.let_go();
        for (const std::string& warning : attachment.take_warnings()) print_message(warning);
    }
    // Another Ctrl-C ends only the report.
    for (constexpr timespec at_once{}; ::sigtimedwait(&signals, nullptr, &at_once) > 0;) {
    }
    ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    if (given.quiet) return exit_clean;
    const Dump dump(given.folder, selection);
    write_output("", render_text(judge(dump, policy), render_options(given, &dump)));
    return exit_clean;
}

}  // namespace stepleak::analyzer
