// The code in another process: where its loader's functions are, and whether a thread may be made to call
// them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "attach/machine.hpp"
#include "base/descriptor.hpp"

struct Dwfl;
struct Dwfl_Module;

namespace stepleak::analyzer {

// It describes one program, and means nothing after an exec.
class Libraries {
public:
    explicit Libraries(int pid);
    Libraries(const Libraries&) = delete;
    Libraries& operator=(const Libraries&) = delete;
    Libraries(Libraries&&) = delete;
    Libraries& operator=(Libraries&&) = delete;
    ~Libraries() = default;

    // False until the C library is loaded.
    [[nodiscard]] bool is_ready() const {
        return functions.open != 0 && functions.find != 0 && functions.locate_errno != 0;
    }

    // No library's code is changed: the stub goes after the end of some, in the rest of its last page.
    [[nodiscard]] Address place_for_stub() const { return place_for_stub_; }

    // Whether a stopped thread is at a *safe point*: outside the allocator, the loader, the driver and signal
    // handlers, and outside the C library unless it only waits there. Nor is any other thread in the loader.
    bool is_at_safe_point(int thread, bool is_waiting);

    bool read(Address from, void* to, std::size_t size) const;
    bool write(Address to, const void* from, std::size_t size) const;

    // Checks that it is the file which the process has mapped at `start`.
    [[nodiscard]] Descriptor open_mapped_file(const std::string& path, Address start) const;

    Call functions{};

private:
    enum class Code : std::uint8_t { job, c_library, allocator, forbidden };

    void find_functions(Dwfl_Module* module);
    [[nodiscard]] Code code_at(Address instruction) const;
    [[nodiscard]] bool is_loader_locked() const;

    int pid_;
    Descriptor memory_;
    std::unique_ptr<Dwfl, void (*)(Dwfl*)> modules_;
    std::string preloaded_;
    Dwfl_Module* program_with_malloc_ = nullptr;
    Address place_for_stub_ = 0;
    Address loader_state_ = 0;
    std::size_t loader_state_size_ = 0;
};

}  // namespace stepleak::analyzer
