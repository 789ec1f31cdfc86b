#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace stepleak::analyzer {

// Calls produce(i) for each i below `count` on two threads, and consume(result) in the order of i, one at a
// time. So at most two results are in memory, and the outcome does not depend on timing. Rethrows the first
// exception.
template <typename Produce, typename Consume>
void for_each_in_order(std::size_t count, const Produce& produce, const Consume& consume) {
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

    std::thread second;
    try {
        if (count > 1) second = std::thread(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): one thread then does it all.
    }
    work();
    if (second.joinable()) second.join();
    if (failure) std::rethrow_exception(failure);
}

}  // namespace stepleak::analyzer
