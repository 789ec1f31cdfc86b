#include "attach/takeover.hpp"

#include <dlfcn.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <future>
#include <thread>

#include "attach/target.hpp"
#include "run/liveness.hpp"

namespace stepleak::analyzer {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto time_to_stop = 1s;
constexpr auto time_to_load = 30s;

// The strings follow the Call in the stub's area.
struct Arguments {
    Call call;
    attach::Request request;
    std::array<char, 64> entry_name;
    std::array<char, 4096> library;
};

class Takeover {
public:
    Takeover(int pid, int thread, Libraries& libraries) : pid_(pid), thread_(thread), libraries_(libraries) {}

    std::optional<Reply> run(const std::string& shim, const attach::Request& request) {
        // A thread that is ending is refused as if rights were missing.
        for (int tries = 1; ::ptrace(PTRACE_SEIZE, thread_, 0, PTRACE_O_TRACESYSGOOD) != 0; ++tries) {
            if (errno == ESRCH || !look_up_process(thread_)) return std::nullopt;
            if (tries == 20) throw lack_of_rights(pid_);
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
        }
        std::optional<Reply> reply;
        if (interrupt() && stop_at_safe_point() && enter_stub() && pass_arguments(shim, request))
            reply = await_reply();
        ::ptrace(PTRACE_DETACH, thread_, 0, signal_);
        return reply;
    }

private:
    enum class Stop : std::uint8_t { none_yet, interrupted, system_call, other };

    // A signal that has stopped the thread is kept, to be passed on.
    Stop next_stop(Clock::duration patience) {
        sigset_t child;
        ::sigemptyset(&child);
        ::sigaddset(&child, SIGCHLD);
        constexpr timespec interval{0, 200'000};
        int status = 0;
        for (const auto deadline = Clock::now() + patience;;) {
            const pid_t found = ::waitpid(thread_, &status, __WALL | WNOHANG);
            if (found < 0 || (found > 0 && !WIFSTOPPED(status))) return Stop::other;
            if (found > 0) break;
            if (Clock::now() > deadline) return Stop::none_yet;
            ::sigtimedwait(&child, nullptr, &interval);
        }
        if (status >> 16 == PTRACE_EVENT_STOP)
            return WSTOPSIG(status) == SIGTRAP ? Stop::interrupted : Stop::other;
        if (WSTOPSIG(status) == (SIGTRAP | 0x80)) return Stop::system_call;
        signal_ = WSTOPSIG(status);
        return Stop::other;
    }

    bool interrupt() {
        call_before_stop_ = call_that_blocks(pid_, thread_);
        return ::ptrace(PTRACE_INTERRUPT, thread_, 0, 0) == 0 && next_stop(time_to_stop) == Stop::interrupted;
    }

    Tracee tracee() {
        return {thread_, call_before_stop_, [this] { return step_to_system_call() == Stop::system_call; }};
    }

    bool stop_at_safe_point() {
        if (!original_.load(thread_) || !original_.restart_interrupted_call(tracee())) return false;
        const std::optional call = original_.interrupted_call();
        return libraries_.is_at_safe_point(thread_, call && only_waits(*call));
    }

    // The kernel may refuse to write code through /proc.
    [[nodiscard]] bool write_stub() const {
        const std::span code = stub_code();
        for (std::size_t place = 0; place < code.size(); place += sizeof(long)) {
            long word = 0;
            std::memcpy(&word, &code[place], std::min(sizeof word, code.size() - place));
            if (::ptrace(PTRACE_POKETEXT, thread_, libraries_.place_for_stub() + place, word) != 0)
                return false;
        }
        return true;
    }

    Stop step_to_system_call() {
        return ::ptrace(PTRACE_SYSCALL, thread_, 0, 0) == 0 ? next_stop(time_to_stop) : Stop::other;
    }

    // It ends as the stub has mapped its area. A signal that comes before the stub has blocked them all must
    // find the thread as it was.
    bool enter_stub() {
        const std::optional detour = original_.detour_to(thread_, libraries_.place_for_stub());
        if (!detour || !write_stub() ||
            !libraries_.write(detour->place, detour->bytes.data(), detour->bytes.size()) ||
            !detour->registers.store(thread_))
            return false;
        if (step_to_system_call() != Stop::system_call) {
            static_cast<void>(detour->way_back.store(thread_));
            return false;
        }
        constexpr int stops_to_end_of_second_call = 3;
        for (int stops = 0; stops < stops_to_end_of_second_call; ++stops) {
            if (step_to_system_call() != Stop::system_call) return false;
        }
        return in_stub_.load(thread_);
    }

    bool pass_arguments(const std::string& shim, const attach::Request& request) {
        const auto area = static_cast<Address>(in_stub_.result());
        Arguments arguments{libraries_.functions, request, {}, {}};
        shim.copy(arguments.library.data(), arguments.library.size() - 1);
        std::string_view(attach::entry_name)
            .copy(arguments.entry_name.data(), arguments.entry_name.size() - 1);
        Call& call = arguments.call;
        call.library = area + offsetof(Arguments, library);
        call.flags = RTLD_NOW | (shim.starts_with('/') ? 0 : RTLD_NOLOAD);
        call.entry_name = area + offsetof(Arguments, entry_name);
        call.request = area + offsetof(Arguments, request);
        const Address open = std::exchange(call.open, 0);
        // Without its area, the stub has nothing to do and gives no answer.
        if (in_stub_.result() > 0 && libraries_.write(area, &arguments, sizeof arguments))
            libraries_.write(area, &open, sizeof open);
        return ::ptrace(PTRACE_CONT, thread_, 0, 0) == 0;
    }

    // Only the kernel restarts a call exactly as it would have, with regard to the signals that came
    // meanwhile.
    std::optional<Reply> await_reply() {
        StubLocals locals{};
        const auto read_locals = [&] {
            return libraries_.read(in_stub_.stub_locals(), &locals, sizeof locals);
        };
        for (const auto deadline = Clock::now() + time_to_load; locals.is_done == 0;) {
            if (next_stop(100us) != Stop::none_yet || !read_locals() || Clock::now() > deadline)
                return std::nullopt;
        }
        Registers now;
        if (!interrupt() || !now.load(thread_)) return std::nullopt;
        if (now.instruction() - libraries_.place_for_stub() >= stub_code().size() || !read_locals()) {
            static_cast<void>(now.restart_interrupted_call(tracee()));
            return std::nullopt;
        }
        Reply reply{static_cast<attach::Answer>(locals.answer)};
        for (char letter = 0; reply.loader_error.size() < 1000 &&
                              libraries_.read(locals.error_text + reply.loader_error.size(), &letter, 1) &&
                              letter != 0;)
            reply.loader_error += letter;
        original_.put_back(tracee(), now, libraries_.place_for_stub(), locals.signal_mask);
        return reply;
    }

    int pid_;
    int thread_;
    Libraries& libraries_;
    std::optional<SystemCall> call_before_stop_;
    Registers original_;
    Registers in_stub_;
    int signal_ = 0;
};

}  // namespace

// A thread that is not stopped cannot be let go, except by the end of the thread that traces it.
std::optional<Reply> take_over(int pid, int thread, Libraries& libraries, const std::string& shim,
                               const attach::Request& request) {
    if (const std::optional call = call_that_blocks(pid, thread); call && !only_waits(*call))
        return std::nullopt;
    return std::async(std::launch::async, [&] { return Takeover(pid, thread, libraries).run(shim, request); })
        .get();
}

}  // namespace stepleak::analyzer
