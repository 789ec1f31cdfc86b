#include "imports/redirect.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
#include <utility>

#include "base/containers.hpp"

namespace stepleak::shim {
namespace {

struct Redirection {
    Address slot;
    Address original;
    Address hook;
};

constinit Vector<Redirection> redirections;
constinit bool has_failed = false;

// Other threads call through the slot meanwhile, and get either function.
void exchange(const ElfImage& image, Address slot, Address from, Address to) {
    bool is_variable = false;
    image.for_each_data_segment([&](AddressRange segment) { is_variable |= segment.contains(slot); });
    if (!is_variable || slot % word_size != 0 || !is_readable(slot) || load<Address>(slot) != from) return;
    const bool is_sealed = !is_writable(slot);
    if (is_sealed && system_call(SYS_mprotect, page_of(slot), page_size(), PROT_READ | PROT_WRITE) != 0) {
        has_failed = true;
        return;
    }
    std::atomic_ref(*reinterpret_cast<Address*>(slot)).compare_exchange_strong(from, to);
    if (is_sealed) system_call(SYS_mprotect, page_of(slot), page_size(), PROT_READ);
}

}  // namespace

void redirect(const ElfImage& image, Address slot, Address from, Address to) {
    if (redirections.push_back({slot, from, to})) return exchange(image, slot, from, to);
    has_failed = true;
}

void undo_redirections(const ElfImage& image) {
    for (const Redirection& one : redirections) {
        if (image.range.contains(one.slot)) exchange(image, one.slot, one.hook, one.original);
    }
}

void forget_redirections() { redirections.release(); }

bool has_redirection_failed() { return std::exchange(has_failed, false); }

}  // namespace stepleak::shim
