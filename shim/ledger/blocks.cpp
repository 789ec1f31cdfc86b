#include "ledger/blocks.hpp"

namespace stepleak::shim {

bool HostBlocks::share_cell(std::uintptr_t address) {
    ++sharings_;
    std::uint32_t* count = sharers_.find_or_add(cell_of(address) + 1);
    if (count != nullptr) ++*count;
    return count != nullptr;
}

bool HostBlocks::leave_shared_cell(std::uintptr_t address) {
    std::uint32_t* count = sharers_.find(cell_of(address) + 1);
    if (count != nullptr && --*count == 0) sharers_.erase(cell_of(address) + 1);
    return count != nullptr;
}

void HostBlocks::release() {
    zero_pages(filter_.data(), sizeof filter_ + sizeof nursery_);
    elders_.release();
    sharers_.release();
    size_ = 0;
}

}  // namespace stepleak::shim
