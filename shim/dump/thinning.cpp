// Keeps a file under its size cap.
#include <array>
#include <bit>
#include <cstring>

#include "base/containers.hpp"
#include "dump/dump.hpp"
#include "dump/writer.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {
namespace {

using format::Record;
using Bytes = std::span<const std::uint8_t>;

constexpr std::size_t chunk_size = std::size_t{1} << 20;
constexpr std::uint64_t first_snapshots_kept = 32;

std::uint64_t take_varint(Bytes& bytes) {
    std::uint64_t value = 0;
    for (int shift = 0; !bytes.empty() && shift < 64; shift += 7) {
        const std::uint8_t byte = bytes.front();
        bytes = bytes.subspan(1);
        value |= std::uint64_t{byte & 0x7fU} << shift;
        if (byte < 0x80) break;
    }
    return value;
}

struct Snapshot {
    Bytes counters;  // First, since the other fields are taken off it.
    std::uint64_t sequence;
    Boundary boundary;
    std::uint64_t step_kind;
    std::uint64_t number;
    Bytes head;

    explicit Snapshot(Bytes payload)
        : counters(payload),
          sequence(take_varint(counters)),
          boundary(static_cast<Boundary>(take_varint(counters))),
          step_kind(take_varint(counters)),
          number(take_varint(counters)) {
        take_varint(counters);  // Time.
        take_varint(counters);  // Coverage.
        const std::size_t label_size = take_varint(counters);
        counters = counters.subspan(std::min(label_size, counters.size()));
        head = payload.first(payload.size() - counters.size());
    }
};

// Calls visit(type, payload) for each record, until it returns false.
template <typename Visit>
bool for_each_record(PrivateFile& file, Visit visit) {
    Scoped<Vector<std::uint8_t>> chunk;
    std::size_t wanted = chunk_size;
    for (std::size_t offset = format::file_header_size; offset < file.size();) {
        if (!chunk.resize(std::min(wanted, file.size() - offset))) return false;
        if (file.read_at(offset, {chunk.data(), chunk.size()}) != 0) return false;
        const std::size_t start = offset;
        for (Bytes rest(chunk.data(), chunk.size()); rest.size() >= format::record_header_size;) {
            std::uint32_t length = 0;
            std::memcpy(&length, &rest[2], sizeof length);
            if (rest[0] != format::record_sync || length > format::max_record_size) return false;
            wanted = std::max(chunk_size, format::record_header_size + length);
            if (format::record_header_size + length > rest.size()) break;
            if (!visit(static_cast<Record>(rest[1]), rest.subspan(format::record_header_size, length)))
                return false;
            rest = rest.subspan(format::record_header_size + length);
            offset += format::record_header_size + length;
        }
        if (offset == start && std::min(wanted, file.size() - offset) <= chunk.size()) return false;
    }
    return true;
}

// Which snapshots stay. The newest tenth do, and of the rest those whose number is a multiple of the
// stride: so their spacing stays even over repeated thinnings.
class Selection {
public:
    bool survey(Record type, Bytes payload) {
        if (type == Record::snapshot) {
            const Snapshot snapshot(payload);
            last_sequence_ = snapshot.sequence;
            bytes_by_stride_[std::countr_zero(snapshot.number | 1U << 31)] += payload.size();
            ++count_;
            return true;
        }
        const std::uint64_t sequence = take_varint(payload);
        if (type == Record::graph && sequence != graphs_[1]) graphs_ = {graphs_[1], sequence};
        if (type == Record::untouched && sequence != 0 && ++surveys_ % 2 == 1 &&
            !surveyed_.set(sequence, true))
            return false;
        return type != Record::trial || sequence == 0 || trial_starts_.set(sequence, true);
    }

    void choose_stride() {
        std::size_t all = 0;
        for (const std::size_t bytes : bytes_by_stride_) all += bytes;
        for (std::size_t left = all; stride_bits_ < 31 && left > all / 3; ++stride_bits_) {
            left -= bytes_by_stride_[stride_bits_];
        }
    }

    [[nodiscard]] bool keeps(const Snapshot& snapshot) const {
        // The snapshot before a trial's start is the last step of the trial before.
        return !is_routine(snapshot.boundary) || snapshot.sequence + count_ / 10 >= last_sequence_ ||
               snapshot.number <= first_snapshots_kept || std::countr_zero(snapshot.number) >= stride_bits_ ||
               keeps_graph(snapshot.sequence) || trial_starts_.find(snapshot.sequence) != nullptr ||
               trial_starts_.find(snapshot.sequence + 1) != nullptr ||
               surveyed_.find(snapshot.sequence) != nullptr;
    }

    [[nodiscard]] bool keeps_graph(std::uint64_t sequence) const {
        return sequence == graphs_[0] || sequence == graphs_[1];
    }

private:
    Scoped<Map<bool>> trial_starts_;
    Scoped<Map<bool>> surveyed_;  // Every other survey of residency stays.
    std::uint64_t surveys_ = 0;
    std::array<std::uint64_t, 2> graphs_{};
    std::array<std::size_t, 32> bytes_by_stride_{};
    std::uint64_t last_sequence_ = 0;
    std::uint64_t count_ = 0;
    int stride_bits_ = 0;
};

class ThinnedCopy {
public:
    ThinnedCopy(const Selection& selection, PrivateFile& file) : selection_(selection), file_(file) {}

    bool add(Record type, Bytes payload) {
        if (type == Record::snapshot) return add_snapshot(Snapshot(payload));
        Bytes fields = payload;
        const std::uint64_t sequence = take_varint(fields);
        if (type == Record::graph && !selection_.keeps_graph(sequence)) return true;
        if ((type == Record::usage || type == Record::untouched) && sequence != last_kept_) return true;
        if (type == Record::pinned && take_varint(fields) != last_kept_)
            return true;  // It starts with a device.
        return write(type, payload);
    }

    bool flush() {
        const int error = file_.append({output_.data(), output_.size()});
        output_.clear();
        return error == 0;
    }

private:
    // Still in their encoded, zigzag form.
    struct Counters {
        std::uint64_t bytes;
        std::uint64_t blocks;
    };

    bool add_snapshot(const Snapshot& snapshot) {
        for (Bytes rest = snapshot.counters; !rest.empty();) {
            const std::uint64_t site = take_varint(rest);
            if (site == 0 || !carried_.set(site, {take_varint(rest), take_varint(rest)})) return false;
        }
        if (!selection_.keeps(snapshot)) return true;
        last_kept_ = snapshot.sequence;
        merged_.clear();
        merged_.encoded(snapshot.head);
        carried_.for_each([this](std::uint64_t site, const Counters& counters) {
            merged_.number(site).number(counters.bytes).number(counters.blocks);
        });
        carried_.release();
        return merged_.is_whole() && merged_.size() <= format::max_record_size &&
               write(Record::snapshot, merged_.bytes());
    }

    bool write(Record type, Bytes payload) {
        return append_framed(output_, type, payload) && (output_.size() < chunk_size || flush());
    }

    const Selection& selection_;
    PrivateFile& file_;
    Scoped<Map<Counters>> carried_;
    Scoped<Payload> merged_;
    Scoped<Vector<std::uint8_t>> output_;
    std::uint64_t last_kept_ = 0;
};

}  // namespace

void thin_file(PrivateFile& file) {
    Selection selection;
    if (!for_each_record(file, [&](Record type, Bytes payload) { return selection.survey(type, payload); }))
        return;
    selection.choose_stride();

    PathText path;
    PrivateFile copy;
    ThinnedCopy thinned(selection, copy);
    std::array<std::uint8_t, format::file_header_size> header{};
    const bool done =
        copy.create((path << file.path() << ".new").view()) == 0 && file.read_at(0, header) == 0 &&
        copy.append(header) == 0 &&
        for_each_record(file, [&](Record type, Bytes payload) { return thinned.add(type, payload); }) &&
        thinned.flush() && copy.replace(file) == 0;
    if (!done) copy.remove();
}

}  // namespace stepleak::shim
