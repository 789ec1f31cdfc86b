// A running job has looked up the driver's functions already. CUDA's runtime, NCCL and PyTorch keep them in
// static variables, where they can be exchanged for wrappers.
#include <algorithm>

#include "base/fixed_text.hpp"
#include "imports/redirect.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

using cuda::Hook;

// By each address under which the driver gives a hooked function out.
void list_functions(void* driver, Map<const Hook*>& functions) {
    cuda::Import<decltype(::cuGetProcAddress)> get_address;
    get_address.find(driver, "cuGetProcAddress");
    for (const Hook& hook : cuda::hooks()) {
        Text<64> name;
        void* exported = hook.is_driver() ? find_symbol(driver, (name << hook.symbol).c_str()) : nullptr;
        if (exported == nullptr) continue;
        void* given = nullptr;
        get_address((name.clear() << hook.base_name()).c_str(), &given, hook.version,
                    hook.is_per_thread() ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                         : CU_GET_PROC_ADDRESS_DEFAULT);
        for (void* function : {exported, given}) {
            if (function != nullptr && functions.find(address_of(function)) == nullptr)
                static_cast<void>(functions.set(address_of(function), &hook));
        }
    }
}

bool belongs_to_driver(const ElfImage& image) {
    return image.file.starts_with("libcuda.") || image.file.starts_with("libnvidia-") ||
           image.file.starts_with("libcupti");
}

// A page that is not in memory has never been written to, and reading it would bring it in.
void redirect_in(const ElfImage& image, AddressRange data, const Map<const Hook*>& functions) {
    for (Address page = page_of(data.start); page < data.end; page += page_size()) {
        if (image.sealed.contains(page) || bytes_not_resident(page, page_size()) != 0 || !is_readable(page))
            continue;
        for (Address slot = page; slot < page + page_size(); slot += word_size) {
            const auto function = load<Address>(slot);
            const Hook* const* hook = function != 0 ? functions.find(function) : nullptr;
            void* wrapper = hook != nullptr ? (*hook)->wrap(reinterpret_cast<void*>(function)) : nullptr;
            if (wrapper != nullptr) redirect(image, slot, function, address_of(wrapper));
        }
    }
}

}  // namespace

void redirect_driver_pointers(const Inside& inside) {
    void* driver = open_library("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver == nullptr) return;
    cuda::connect_to_driver(inside);
    Scoped<Map<const Hook*>> functions;
    list_functions(driver, functions);
    for_each_image([&](const ElfImage& image) {
        if (image.is_shim() || belongs_to_driver(image)) return;
        image.for_each_data_segment([&](AddressRange data) { redirect_in(image, data, functions); });
    });
}

}  // namespace stepleak::shim
