#pragma once

#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace stepleak::analyzer {

// One for each core that this process may use. Beyond two, they take at most about a gigabyte together.
inline std::size_t threads_for(std::uint64_t bytes_each) {
    constexpr std::uint64_t allowance = 1 << 30;
    cpu_set_t cores{};
    ::sched_getaffinity(0, sizeof cores, &cores);
    return std::max<std::uint64_t>(std::min<std::uint64_t>(CPU_COUNT(&cores), allowance / (bytes_each + 1)),
                                   2);
}

// Calls produce(i) for each i below `count` on that many threads, and consume(result) in the order of i, one
// at a time. So each thread has one result in memory, and the outcome does not depend on timing. Rethrows the
// first exception.
template <typename Produce, typename Consume>
void for_each_in_order(std::size_t count, std::size_t threads, const Produce& produce,
                       const Consume& consume) {
    std::mutex mutex;
    std::condition_variable turn_changed;
    std::size_t next = 0;
    std::size_t consumed = 0;
    std::exception_ptr failure;

    const auto work = [&] {
        std::unique_lock lock(mutex);
        while (next < count && !failure) {
            const std::size_t index = next++;
            try {
                lock.unlock();
                auto result = produce(index);
                lock.lock();
                turn_changed.wait(lock, [&] { return consumed == index || failure; });
                if (!failure) consume(std::move(result));
                ++consumed;
            } catch (...) {
                if (!lock.owns_lock()) lock.lock();
                if (!failure) failure = std::current_exception();
            }
            turn_changed.notify_all();
        }
    };

    std::vector<std::thread> others;
    try {
        while (others.size() + 1 < std::min(count, threads)) others.emplace_back(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads then do it all.
    }
    work();
    for (std::thread& other : others) other.join();
    if (failure) std::rethrow_exception(failure);
}

}  // namespace stepleak::analyzer
