// Frames and sites with their names. All text in them comes from the job.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "records/pools.hpp"
#include "rules/rules.hpp"

namespace stepleak::analyzer {

struct Frame {
    format::FrameKind kind{};
    std::string function;  // `module+0xoffset` where no symbol is known.
    std::string file;      // Short: relative to the job's directory or to the library's root. May be empty.
    std::string path;      // The same file where the job found it.
    std::uint32_t line = 0;
    std::string cell;     // "In[4]", in a notebook,
    std::string source;   // and then the line, without its strings.
    std::string module;   // The file name of a native frame's library.
    std::string package;  // The installed package that its file belongs to, if any.
    std::uint64_t offset = 0;
    bool is_generated = false;  // Its source is a compiler's output, which nobody reads.
    bool user = false;          // In the user's code, as opposed to a library's.
    bool started_thread =
        false;  // The user's too, but it only started a thread that has Python lines of its own.
    std::uint32_t fingerprint =
        0;  // A hash of the names on a Python line of the user's, if its source could be read.
};

struct Site {
    Domain domain;
    std::optional<int> device;
    double bytes_per_unit = 0;
    double blocks_per_unit = 0;
    std::vector<Frame> frames;  // Innermost first. Empty in the untraced site.
};

// "train.py:22 in train", or "function (libtorch.so)".
std::string label_of(const Frame& frame);

// A frame that stands between those of two threads, or for some that are left out.
Frame joint_frame(format::FrameKind kind);

// The innermost frame of the user's code, else the innermost Python frame, else the innermost. Null with no
// frames.
const Frame* blamed_frame(std::span<const Frame> frames);

// Whether a native frame is in the C or C++ library, or in a part of Python itself.
bool is_runtime(const Frame& frame);

// Whether the blamed frame is not in the thread that allocated, but in the one that started it.
bool only_started_thread(std::span<const Frame> frames);

// Looks in each frame's `file:line in function`, and in its path and its library's name.
bool occurs_in(std::string_view pattern, std::span<const Frame> frames);

// Whether one of its patterns occurs, and its `unless` does not.
bool occurs_in(const Rule& rule, std::span<const Frame> frames);

// Equal for stacks that read the same, which are one site to the user.
std::string displayed_stack(std::span<const Frame> frames);

}  // namespace stepleak::analyzer
