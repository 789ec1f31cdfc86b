#include "imports/imports.hpp"

#include <atomic>
#include <utility>

#include "base/containers.hpp"
#include "imports/redirect.hpp"

namespace stepleak::shim {
namespace {

// One of the shim's exported functions.
struct Hook {
    std::string_view name;
    Address function;
    Address real;  // The first definition in the job, which is what the hook passes its calls to.
    bool is_programs;
};

constinit Vector<Hook> hooks;
constinit Map<std::uint32_t> hooks_by_name;
constinit Map<std::uint32_t> hooks_by_real;
constinit Map<bool> bound_images;  // By their start.
constinit unsigned long long unloads = 0;
constinit std::atomic<const link_map*> last_image{nullptr};  // Null while an image is waiting to be bound.

void list_hooks() {
    const ElfImage shim = own_image();
    for (const Elf64_Sym& symbol : shim.symbols()) {
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_value == 0 || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
            continue;
        const std::string_view name = shim.name_of(symbol);
        if (hooks_by_name.set(hash_text(name) | 1, hooks.size()))
            static_cast<void>(hooks.push_back({name, shim.bias + symbol.st_value, 0, false}));
    }
}

void forget_images() {
    hooks.release();
    hooks_by_name.release();
    hooks_by_real.release();
    bound_images.release();
    last_image = nullptr;
}

void find_definitions(const ElfImage& image) {
    for (Hook& hook : hooks) {
        if (hook.real != 0) continue;
        hook.real = image.find(hook.name);
        if (hook.real == 0) continue;
        hook.is_programs = image.file.empty();
        static_cast<void>(hooks_by_real.set(hook.real, &hook - hooks.data()));
    }
}

const Hook* hook_named(std::string_view name) {
    const std::uint32_t* index = hooks_by_name.find(hash_text(name) | 1);
    const Hook* hook = index != nullptr && *index < hooks.size() ? &hooks[*index] : nullptr;
    return hook != nullptr && hook->name == name && !hook->is_programs ? hook : nullptr;
}

// A library that was loaded with RTLD_DEEPBIND may have another allocator than the job, and must keep it.
bool has_own_allocator(const ElfImage& image) {
    const Hook* usual = hook_named("malloc");
    const Address own = image.find("malloc");
    bool is_bound_elsewhere = usual != nullptr && own != 0 && own != usual->real;
    image.for_each_import([&](Address slot, const Elf64_Sym& symbol, bool is_lazy) {
        if (!is_lazy || symbol.st_shndx != SHN_UNDEF || usual == nullptr) return;
        const auto value = load<Address>(slot);
        is_bound_elsewhere |= image.name_of(symbol) == usual->name && value != usual->real &&
                              value != usual->function && !image.range.contains(value);
    });
    return is_bound_elsewhere;
}

// A slot of a lazy call leads into its own image until the first call. One of stepleak.h's is null.
void bind(const ElfImage& image) {
    const bool binds_unused = !has_own_allocator(image);
    image.for_each_import([&](Address slot, const Elf64_Sym& symbol, bool is_lazy) {
        const auto value = load<Address>(slot);
        const bool is_unused = is_lazy && image.range.contains(value) &&
                               (symbol.st_shndx == SHN_UNDEF || value != image.bias + symbol.st_value);
        if (value != 0 && !is_unused && hooks_by_real.find(value) == nullptr) return;
        const Hook* hook = hook_named(image.name_of(symbol));
        if (hook == nullptr) return;
        if (hook->real != 0 ? value == hook->real || (is_unused && binds_unused)
                            : value == 0 && hook->name.starts_with("stepleak_shim_"))
            redirect(image, slot, value, hook->function);
    });
}

// Another thread may be loading it. The loader seals its pages last, and moves every lazy slot before that.
bool is_relocated(const ElfImage& image) {
    if (image.sealed.start < image.sealed.end) return !is_writable(image.sealed.end - word_size);
    bool is_done = true;
    image.for_each_import([&](Address slot, const Elf64_Sym& /*symbol*/, bool is_lazy) {
        const auto value = load<Address>(slot);
        is_done &= !is_lazy || value == 0 || image.bias == 0 || !image.range.contains(image.bias + value);
    });
    return is_done;
}

// The loader's list can change at any moment, so the reads are checked.
bool has_new_images() {
    link_map last{};
    link_map before{};
    return !copy_checked(&last, address_of(last_image.load()), sizeof last) || last.l_next != nullptr ||
           !copy_checked(&before, address_of(last.l_prev), sizeof before) || before.l_next != last_image;
}

bool is_own(const ElfImage& image) { return image.is_shim() || image.file.starts_with("libstepleak-"); }

// The loader's lock is recursive, so the list stays as it is for all of this.
int bind_new_images(dl_phdr_info* first, std::size_t /*size*/, void* /*context*/) {
    if (std::exchange(unloads, first->dlpi_subs) != first->dlpi_subs) forget_images();
    if (hooks.empty()) list_hooks();
    const auto is_new = [](const ElfImage& image) {
        return !is_own(image) && bound_images.find(image.range.start) == nullptr;
    };
    for_each_image([&](const ElfImage& image) {
        if (is_new(image)) find_definitions(image);
    });
    bool is_complete = true;
    for_each_image([&](const ElfImage& image) {
        if (!is_new(image)) return;
        const bool is_ready = is_relocated(image) && bound_images.set(image.range.start, true);
        if (is_ready) bind(image);
        is_complete &= is_ready;
    });
    const link_map* last = _r_debug.r_map;
    while (last->l_next != nullptr) last = last->l_next;
    last_image = is_complete ? last : nullptr;
    return 1;
}

}  // namespace

void bind_imports_to_hooks() {
    if (has_new_images()) dl_iterate_phdr(bind_new_images, nullptr);
}

void note_unloading() { last_image = nullptr; }

void restore_imports() {
    for_each_image(undo_redirections);
    forget_redirections();
    forget_images();
}

bool is_defined_by_program(const char* name) {
    bool is_defined = false;
    for_each_image([&](const ElfImage& image) { is_defined |= image.file.empty() && image.find(name) != 0; });
    return is_defined;
}

}  // namespace stepleak::shim
