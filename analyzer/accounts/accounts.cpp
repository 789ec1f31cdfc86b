#include "accounts/accounts.hpp"

#include "accounts/books.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

std::string line_in_words(const Process& process, SiteId id, Symbolizer& symbolizer) {
    const SiteHistory* history = process.site(id);
    if (history == nullptr) return {};
    Site site;
    site.frames = symbolizer.frames(process, history->stack);
    const Frame* frame = blamed_frame(site);
    return frame == nullptr ? std::string{} : frame_in_words(*frame);
}

}  // namespace

Accounts settle_accounts(const Process& process, const Timeline& timeline, std::span<const Growth> growths,
                         Symbolizer& symbolizer) {
    Accounts accounts;
    accounts.cuda_backend = process.info.property("cuda_backend");
    if (process.snapshots.empty()) return accounts;
    const Books books{process, timeline, growths, Gauges(process)};
    settle_host(books, accounts);
    for (const int device : books.gauges.devices()) settle_device(books, device, accounts);
    explain_out_of_memory(books, accounts);
    if (auto& failure = accounts.out_of_memory)
        failure->where = line_in_words(process, failure->site, symbolizer);

    const auto end = static_cast<SnapshotIndex>(process.snapshots.size() - 1);
    accounts.driver_calls = books.value(Gauge::driver_calls, {}, end);
    accounts.driver_bytes = books.value(Gauge::driver_acquired_bytes, {}, end);
    for (const CommunicatorRecord& record : read_communicators(process)) {
        const bool is_new = record.event == format::CommunicatorEvent::created;
        ++(is_new ? accounts.communicators_created : accounts.communicators_destroyed);
    }
    return accounts;
}

}  // namespace stepleak::analyzer
