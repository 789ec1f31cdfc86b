// Makes the wrappers and the exported symbols of each row of table.hpp.
#include <cupti_driver_cbid.h>

#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/symbols.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/cuda/table.hpp"

namespace stepleak::shim::cuda {
namespace {

// NOLINTBEGIN(bugprone-sizeof-expression): most arguments are pointers.
template <typename... Arguments>
struct Layout {
    static constexpr std::array<std::size_t, sizeof...(Arguments) + 1> offsets = [] {
        std::array<std::size_t, sizeof...(Arguments) + 1> result{};
        std::size_t index = 0;
        std::size_t end = 0;
        const auto place = [&](std::size_t size, std::size_t alignment) {
            result[index] = (end + alignment - 1) / alignment * alignment;
            end = result[index++] + size;
        };
        (place(sizeof(Arguments), alignof(Arguments)), ...);
        result[index] = end;
        return result;
    }();

    using Packed = std::array<std::byte, offsets.back()>;

    static Packed pack(const Arguments&... arguments) {
        Packed packed{};
        std::size_t index = 0;
        (std::memcpy(packed.data() + offsets[index++], static_cast<const void*>(&arguments),
                     sizeof(Arguments)),
         ...);
        return packed;
    }

    template <typename Argument>
    static Argument unpack(const void* packed, std::size_t index) {
        Argument argument{};
        std::memcpy(static_cast<void*>(&argument), static_cast<const std::byte*>(packed) + offsets[index],
                    sizeof(Argument));
        return argument;
    }
};
// NOLINTEND(bugprone-sizeof-expression)

#define ROW_NAME(symbol, ...) symbol,
enum class Row : std::uint8_t { STEPLEAK_DRIVER_HOOKS(ROW_NAME) STEPLEAK_NCCL_HOOKS(ROW_NAME) };

template <Row row, auto handler>
class Wrapper;

template <Row row, typename... Arguments, void (*handler)(const Call&, Arguments...)>
class Wrapper<row, handler> {
public:
    using DriverFunction = CUresult(Arguments...);

    static void handle(const Call& call, const void* packed) {
        [&]<std::size_t... index>(std::index_sequence<index...>) {
            handler(call, Layout<Arguments...>::template unpack<Arguments>(packed, index)...);
        }(std::index_sequence_for<Arguments...>{});
    }

    // A name can lead to several functions: the driver's export, its answer to cuGetProcAddress, another
    // interposer's. Each keeps a wrapper of its own, or a chain of interposers could become a loop.
    static void* wrap(void* function) {
        constexpr std::array wrappers = {&through<0>, &through<1>, &through<2>, &through<3>};
        static_assert(wrappers.size() == slot_count);
        for (std::size_t slot = 0; slot < slot_count; ++slot) {
            void* wrapper = reinterpret_cast<void*>(wrappers[slot]);
            void* taken = nullptr;
            if (function == wrapper || functions[slot].compare_exchange_strong(taken, function) ||
                taken == function) {
                return wrapper;
            }
        }
        return nullptr;
    }

    static int linked(Arguments... arguments) {
        void* function = linked_function.load(std::memory_order_relaxed);
        if (function == nullptr) {
            const char* symbol = hook().symbol.data();  // NOLINT(*-stringview-data-usage): it is a literal.
            function = find_interposed_symbol(hook().is_driver() ? "libcuda." : "libnccl", symbol);
            // The code is 3 in both libraries: not initialised, and an internal error.
            if (function == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
            linked_function.store(function, std::memory_order_relaxed);
        }
        return forward(function, arguments...);
    }

private:
    static constexpr std::size_t slot_count = 4;

    static const Hook& hook() { return hooks()[static_cast<std::size_t>(row)]; }

    [[gnu::noinline]] static int forward(void* function, Arguments... arguments) {
        const auto packed = Layout<Arguments...>::pack(arguments...);
        HookedCall call;
        call.enter_wrapper(hook(), &packed);
        const int result = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
        call.leave_wrapper(hook(), &packed, function, result);
        return result;
    }

    template <std::size_t slot>
    static int through(Arguments... arguments) {
        return forward(functions[slot].load(std::memory_order_relaxed), arguments...);
    }

    static constinit inline std::array<std::atomic<void*>, slot_count> functions{};
    static constinit inline std::atomic<void*> linked_function = nullptr;
};

#define WRAPPER(symbol, handler) Wrapper<Row::symbol, handler>

// A handler with other parameters than the driver's function would corrupt the job's arguments.
#define CHECK_SIGNATURE(symbol, version, timing, handler) \
    static_assert(std::is_same_v<WRAPPER(symbol, handler)::DriverFunction, decltype(::symbol)>);
STEPLEAK_DRIVER_HOOKS(CHECK_SIGNATURE)

#define HOOK(symbol, version, timing, handler, callback) \
    Hook{#symbol,                                        \
         version,                                        \
         Timing::timing,                                 \
         callback,                                       \
         WRAPPER(symbol, handler)::handle,               \
         WRAPPER(symbol, handler)::wrap},
#define DRIVER_HOOK(symbol, ...) HOOK(symbol, __VA_ARGS__, CUPTI_DRIVER_TRACE_CBID_##symbol)
#define NCCL_HOOK(symbol, ...) HOOK(symbol, __VA_ARGS__, 0)
constexpr std::array table = {STEPLEAK_DRIVER_HOOKS(DRIVER_HOOK) STEPLEAK_NCCL_HOOKS(NCCL_HOOK)};

}  // namespace

std::span<const Hook> hooks() { return table; }

// A template cannot have a C name, so each exported symbol is a jump to one.
#define EXPORT(symbol, version, timing, handler)                                              \
    [[gnu::used]] static constexpr auto linked_##symbol __asm__("stepleak_linked_" #symbol) = \
        &WRAPPER(symbol, handler)::linked;                                                    \
    STEPLEAK_DEFINE_JUMP("hook_" #symbol, "stepleak_linked_" #symbol);                        \
    STEPLEAK_INTERPOSE(hook_##symbol, symbol);
STEPLEAK_DRIVER_HOOKS(EXPORT)
STEPLEAK_NCCL_HOOKS(EXPORT)

}  // namespace stepleak::shim::cuda
