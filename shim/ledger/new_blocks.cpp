#include "ledger/new_blocks.hpp"

namespace stepleak::shim {

AddressSet::Word* AddressSet::search(Address key, bool may_add) {
    for (std::size_t tries = 0; tries < regions_.size(); ++tries) {
        Region& region = regions_[(key + tries) % regions_.size()];
        Address owner = region.key;
        if (owner == 0 && !may_add) break;
        if (owner == 0 && region.key.compare_exchange_strong(owner, key)) owner = key;
        if (owner != key) continue;
        if (region.words == nullptr && may_add) {
            auto* fresh = static_cast<Word*>(map_pages(bytes_per_region));
            if (Word* none = nullptr; fresh != nullptr && !region.words.compare_exchange_strong(none, fresh))
                unmap_pages(fresh, bytes_per_region);
        }
        return region.words;
    }
    return nullptr;
}

void AddressSet::clear() {
    for (const Region& region : regions_) {
        if (region.words != nullptr) zero_pages(region.words, bytes_per_region);
    }
}

}  // namespace stepleak::shim
