#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <zstd.h>

#include <cstdio>
#include <cstdlib>
#include <set>

#include "dump/error.hpp"
#include "dump/pack.hpp"
#include "dump/progress.hpp"
#include "dump/reader.hpp"

namespace stepleak::analyzer {
namespace {

constexpr int compression_level = 7;
constexpr std::size_t chunk_size = std::size_t{1} << 20;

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

PackSizes write_pack(const std::string& path, const std::vector<std::string>& files,
                     std::string_view symbols) {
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
        const std::string base = file.substr(file.rfind('/') + 1);
        std::string name = base;
        for (int copy = 2; !names.insert(name).second; ++copy)
            name = fmt::format("{}-{}", copy, base).substr(0, pack_format::max_name_size);
        add_file(out, name, RawFile(file));
        progress.advance();
    }
    return out.finish();
}

}  // namespace stepleak::analyzer
