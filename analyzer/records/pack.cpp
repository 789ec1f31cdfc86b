#include "records/pack.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "records/file.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t chunk_size = std::size_t{256} << 10;

Descriptor open_for_reading(const std::string& path) {
    return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

// The bytes of a compressed file, in order.
class Unpacker {
public:
    explicit Unpacker(const std::string& path) : path_(path), file_(open_for_reading(path)) {
        struct stat status{};
        if (!file_ || ::fstat(file_.number(), &status) != 0) throw unreadable();
        if (!context_) throw std::bad_alloc();
        allowance_ = pack_format::max_unpacked_size(status.st_size);
        ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, pack_format::max_window_bits);
    }

    std::string bytes(std::size_t size) {
        std::string result(size, '\0');
        if (fill(result) < size) throw fault("is truncated; copy it again");
        return result;
    }

    std::uint64_t number(std::uint64_t limit, std::string_view what) {
        std::uint64_t value = 0;
        std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
        if (value <= limit) return value;
        throw fault(fmt::format("is refused: {} is {}, over the limit of {}", what, value, limit));
    }

    // A size is held to the limits before any of its bytes is unpacked.
    std::uint64_t size(std::uint64_t limit, std::string_view what) {
        const std::uint64_t value = number(std::min(limit, allowance_), what);
        allowance_ -= value;
        return value;
    }

    // The checksum of the whole is only seen at the end.
    void finish() {
        std::string extra(1, '\0');
        if (fill(extra) != 0) throw fault("is damaged: bytes follow its last file");
        if (!is_between_frames_) throw fault("is truncated; copy it again");
    }

    [[nodiscard]] Error fault(std::string_view what) const {
        return Error{fmt::format("{} {}", path_, what)};
    }

private:
    [[nodiscard]] Error unreadable() const {
        return Error{fmt::format("cannot read {}: {}", path_, error_in_words())};
    }

    bool refill() {
        const ssize_t got = ::read(file_.number(), buffer_.data(), buffer_.size());
        if (got < 0) throw unreadable();
        in_ = {buffer_.data(), static_cast<std::size_t>(got), 0};
        return got > 0;
    }

    std::size_t fill(std::string& target) {
        ZSTD_outBuffer out{target.data(), target.size(), 0};
        while (out.pos < out.size) {
            const bool has_input = in_.pos < in_.size || refill();
            const std::size_t before = out.pos;
            const std::size_t left = ZSTD_decompressStream(context_.get(), &out, &in_);
            if (ZSTD_getErrorCode(left) == ZSTD_error_frameParameter_windowTooLarge) {
                throw fault(fmt::format("is refused: its compression window is over the limit of {} MiB",
                                        1 << (pack_format::max_window_bits - 20)));
            }
            if (ZSTD_isError(left) != 0)
                throw fault(fmt::format("is damaged ({}); copy it again", ZSTD_getErrorName(left)));
            if (!has_input && out.pos == before) break;
            is_between_frames_ = left == 0;
        }
        return out.pos;
    }

    const std::string& path_;
    Descriptor file_;
    std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
    std::string buffer_ = std::string(chunk_size, '\0');
    ZSTD_inBuffer in_{};
    std::uint64_t allowance_ = 0;
    bool is_between_frames_ = false;
};

Error cannot_unpack(const std::string& path, int error) {
    return Error{fmt::format("cannot unpack {}: {}; set TMPDIR to a writable folder with room", path,
                             error_in_words(error))};
}

Descriptor make_nameless_file(const std::string& pack) {
    std::error_code error;
    std::string name = std::filesystem::temp_directory_path(error) / "stepleak-XXXXXX";
    if (error) throw cannot_unpack(pack, error.value());
    Descriptor file(::mkostemp(name.data(), O_CLOEXEC));
    if (!file) throw cannot_unpack(pack, errno);
    ::unlink(name.c_str());
    return file;
}

// Names only appear in messages, where they should not look like another file.
bool is_plain_name(const std::string& name) {
    return !name.empty() && name != "." && name != ".." &&
           name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

constexpr int compression_level = 7;

// Compresses into a private file beside the target, which is removed unless finish() succeeds.
class Packer {
public:
    explicit Packer(const std::string& path)
        : path_(path), partial_(path + ".XXXXXX"), file_(::mkostemp(partial_.data(), O_CLOEXEC)) {
        if (!file_) throw unwritable();
        // Ranks repeat each other, many megabytes apart.
        ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_enableLongDistanceMatching, 1);
        ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_windowLog, pack_format::max_window_bits);
        ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, compression_level);
        ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
    }
    ~Packer() { ::unlink(partial_.c_str()); }
    Packer(const Packer&) = delete;
    Packer& operator=(const Packer&) = delete;
    Packer(Packer&&) = delete;
    Packer& operator=(Packer&&) = delete;

    void bytes(const void* data, std::size_t size) {
        for (ZSTD_inBuffer in{data, size, 0}; in.pos < in.size;) compress(in, ZSTD_e_continue);
        sizes_.unpacked += size;
    }

    void number(std::uint64_t value) { bytes(&value, sizeof value); }

    void text(std::string_view value) {
        number(value.size());
        bytes(value.data(), value.size());
    }

    PackSizes finish() {
        ZSTD_inBuffer nothing{};
        while (compress(nothing, ZSTD_e_end) != 0) {
        }
        if (sizes_.unpacked > pack_format::max_unpacked_size(sizes_.packed))
            throw Error("the dump is too large for a pack; choose some ranks with --ranks");
        if (::fsync(file_.number()) != 0 || ::rename(partial_.c_str(), path_.c_str()) != 0)
            throw unwritable();
        return sizes_;
    }

private:
    [[nodiscard]] Error unwritable() const {
        return Error{fmt::format("cannot write {}: {}", path_, error_in_words())};
    }

    std::size_t compress(ZSTD_inBuffer& in, ZSTD_EndDirective directive) {
        ZSTD_outBuffer out{buffer_.data(), buffer_.size(), 0};
        const std::size_t left = ZSTD_compressStream2(context_.get(), &out, &in, directive);
        if (ZSTD_isError(left) != 0) throw Error(fmt::format("cannot compress: {}", ZSTD_getErrorName(left)));
        if (!write_all(file_.number(), {buffer_.data(), out.pos})) throw unwritable();
        sizes_.packed += out.pos;
        return left;
    }

    const std::string& path_;
    std::string partial_;
    Descriptor file_;
    std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
    std::string buffer_ = std::string(chunk_size, '\0');
    PackSizes sizes_;
};

// A file that still grows is taken as it was when it was opened.
void add_file(Packer& out, const std::string& name, const RawFile& file) {
    out.text(name);
    out.number(file.size());
    for (std::uint64_t offset = 0; offset < file.size();) {
        const std::vector<std::uint8_t> chunk = file.read(offset, chunk_size);
        if (chunk.empty()) throw Error(fmt::format("{} shrank while it was packed; try again", file.path()));
        out.bytes(chunk.data(), chunk.size());
        offset += chunk.size();
    }
}

}  // namespace

std::uint64_t pack_format::max_unpacked_size(std::uint64_t packed_size) {
    constexpr std::uint64_t least = std::uint64_t{256} << 20;
    constexpr std::uint64_t most = std::uint64_t{64} << 30;
    constexpr std::uint64_t max_ratio = 1000;
    return std::clamp(std::min(packed_size, most) * max_ratio, least, most);
}

Pack::Pack(const std::string& path) {
    Unpacker in(path);
    if (in.bytes(pack_format::magic.size()) != pack_format::magic)
        throw in.fault("is compressed, but not by `stepleak pack`; unpack it first");
    if (in.number(UINT64_MAX, "its version") != pack_format::version)
        throw in.fault("was packed by a newer stepleak: upgrade this one");
    symbols_ = in.bytes(in.size(pack_format::max_symbols_size, "the size of its symbols"));
    const std::uint64_t count = in.number(pack_format::max_members, "the number of its files");

    unpacked_ = make_nameless_file(path);
    Progress progress("unpacking", count);
    for (std::uint64_t offset = 0; members_.size() < count; progress.advance()) {
        const std::string name = in.bytes(in.size(pack_format::max_name_size, "the length of a name"));
        const std::uint64_t size = in.size(UINT64_MAX, "the unpacked size of a file");
        if (!is_plain_name(name) || !members_.try_emplace(path + '/' + name, Extent{offset, size}).second)
            throw in.fault(fmt::format("is refused: '{}' is a path, or the name of two files", name.c_str()));
        for (std::uint64_t done = 0; done < size; done += chunk_size) {
            if (!write_all(descriptor(), in.bytes(std::min<std::uint64_t>(size - done, chunk_size))))
                throw cannot_unpack(path, errno);
        }
        offset += size;
    }
    in.finish();
}

std::shared_ptr<const Pack> Pack::open(const std::string& path) {
    std::uint32_t magic = 0;
    const Descriptor file = open_for_reading(path);
    if (!file || ::pread(file.number(), &magic, sizeof magic, 0) < 0 || magic != ZSTD_MAGICNUMBER) return {};
    return std::make_shared<Pack>(path);
}

PackSizes write_pack(const std::string& path, const std::vector<std::string>& files,
                     const std::shared_ptr<const Pack>& from, std::string_view symbols) {
    if (files.size() > pack_format::max_members || symbols.size() > pack_format::max_symbols_size)
        throw Error("the dump has too many files or symbols for a pack; choose some ranks with --ranks");
    if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
        throw Error(fmt::format("cannot write {}: it is there and is not a regular file", path));
    Packer out(path);
    out.bytes(pack_format::magic.data(), pack_format::magic.size());
    out.number(pack_format::version);
    out.text(symbols);
    out.number(files.size());

    Progress progress("packing", files.size());
    std::set<std::string> names;
    for (const std::string& file : files) {
        const std::string base(base_name(file));
        std::string name = base;
        for (int copy = 2; !names.insert(name).second; ++copy)
            name = fmt::format("{}-{}", copy, base).substr(0, pack_format::max_name_size);
        add_file(out, name, RawFile(file, from));
        progress.advance();
    }
    return out.finish();
}

}  // namespace stepleak::analyzer
