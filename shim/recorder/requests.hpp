// `stepleak snapshot` asks for a snapshot by touching a file in the dump.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <utility>

#include "base/fixed_text.hpp"
#include "base/guards.hpp"
#include "base/options.hpp"
#include "base/system.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

class Requests {
public:
    // A forked child also answers one that its parent has not seen yet.
    void restart(const Locked& locked, bool is_just_forked, Nanoseconds now) {
        if (!is_just_forked) last_seen_ = time_of_last(locked);
        next_look_ = now + time_between_looks();
    }

    [[nodiscard]] Nanoseconds due_at() const { return next_look_; }

    bool has_new(const Locked& locked, Nanoseconds now) {
        if (now < next_look_) return false;
        next_look_ = now + time_between_looks();
        const Nanoseconds request = time_of_last(locked);
        return std::exchange(last_seen_, request) != request && request != 0;
    }

private:
    // A process that was attached to also looks whether to let go.
    static Nanoseconds time_between_looks() { return (is_attached ? 100 : 500) * millisecond; }

    // The file's modification time, or 0.
    static Nanoseconds time_of_last(const Locked& /*locked*/) {
        static constinit PathText path;
        path.clear() << options.directory << '/' << format::request_file;
        struct stat status{};
        system_call(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, 0);
        return status.st_mtim.tv_sec * second + status.st_mtim.tv_nsec;
    }

    Nanoseconds last_seen_ = 0;
    Nanoseconds next_look_ = 0;
};

}  // namespace stepleak::shim
