#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/process.hpp"
#include "model/report.hpp"

namespace stepleak::analyzer {

// Turns stacks into named frames, from a pack or local files only. A library is opened when its first address
// is asked for, so ask only for stacks that will be shown. Thread-safe.
class Symbolizer {
public:
    // The folders hold copies of the job's libraries.
    explicit Symbolizer(std::vector<std::string> folders = {});
    ~Symbolizer();
    Symbolizer(const Symbolizer&) = delete;
    Symbolizer& operator=(const Symbolizer&) = delete;
    Symbolizer(Symbolizer&&) = delete;
    Symbolizer& operator=(Symbolizer&&) = delete;

    // Innermost first, with inlined calls as frames of their own.
    std::vector<Frame> frames(const Process& process, StackId stack);

    // The same for one frame of a stack.
    std::vector<Frame> expand(const Process& process, FrameId frame);

    // All that it has resolved, for a pack.
    [[nodiscard]] std::string encoded() const;

    // One line for each library that was missing or rebuilt.
    [[nodiscard]] std::vector<std::string> warnings() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

// Equal for stacks that read the same, which are one site to the user.
std::string displayed_stack(std::span<const Frame> frames);

}  // namespace stepleak::analyzer
