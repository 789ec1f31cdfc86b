#include "base/symbols.hpp"

#include <link.h>

#include "base/elf_image.hpp"
#include "base/fixed_text.hpp"
#include "base/guards.hpp"

namespace stepleak::shim {
namespace {

void* without_error(void* symbol) {
    if (symbol == nullptr) dlerror();  // NOLINT(concurrency-mt-unsafe): the state is per thread
    return symbol;
}

struct LibrarySearch {
    std::string_view prefix;
    int matches_to_skip;
    Text<1024> path;
};

int match_library(dl_phdr_info* library, std::size_t /*size*/, void* context) {
    auto& search = *static_cast<LibrarySearch*>(context);
    if (!last_piece(library->dlpi_name, "/").starts_with(search.prefix)) return 0;
    if (search.matches_to_skip-- > 0) return 0;
    search.path << library->dlpi_name;
    return 1;
}

void* find_library_symbol(const char* library, const char* name) {
    for (int skipped = 0;; ++skipped) {
        LibrarySearch search{library, skipped, {}};
        if (dl_iterate_phdr(match_library, &search) == 0) return nullptr;
        // The handle is kept when it yields the symbol, so that the symbol stays valid.
        void* handle = open_library(search.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
        if (handle == nullptr) continue;
        if (void* symbol = find_symbol(handle, name)) return symbol;
        dlclose(handle);
    }
}

// dlsym would give the program's own entry for a function whose address that has taken, and this leads back
// to the hook.
void* find_first_definition(const char* name) {
    Address found = 0;
    for_each_image([&](const ElfImage& image) {
        if (found == 0 && !image.is_shim()) found = image.find(name);
    });
    return reinterpret_cast<void*>(found);
}

void* keep_loaded(void* function) {
    if (Dl_info library{}; dladdr(function, &library) != 0)
        open_library(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return function;
}

}  // namespace

bool is_preloaded() { return find_symbol(_r_debug.r_map, "stepleak_shim_step") != nullptr; }

Dlsym real_dlsym() {
    static constinit std::atomic<Dlsym> cached{nullptr};
    Dlsym found = cached.load(std::memory_order_relaxed);
    if (found == nullptr) {
        found = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", oldest_glibc_version));
        cached.store(found, std::memory_order_relaxed);
    }
    return found;
}

void* open_library(const char* name, int flags) { return without_error(dlopen(name, RTLD_LOCAL | flags)); }

void* find_symbol(void* library, const char* name) { return without_error(real_dlsym()(library, name)); }

void* find_next_symbol(const char* name) {
    [[gnu::tls_model("initial-exec")]] static constinit thread_local volatile bool finding = false;
    if (is_attached) return find_first_definition(name);
    if (finding) return nullptr;
    finding = true;
    void* symbol = find_symbol(RTLD_NEXT, name);
    finding = false;
    return symbol;
}

void* find_interposed_symbol(const char* library, const char* name) {
    const Inside inside;
    if (void* next = find_next_symbol(name)) return is_attached ? keep_loaded(next) : next;
    return find_symbol_of(library, name);
}

void* find_symbol_of(const char* library, const char* name) {
    if (void* local = find_library_symbol(library, name)) return local;
    // It may be linked into another library, or a wheel may carry its own under another name.
    return find_library_symbol("", name);
}

}  // namespace stepleak::shim
