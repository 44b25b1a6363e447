// From UTF-8 to shingle hashes. Each thread takes one strip of one text, so a long text has many threads.
//
// A *seam* is a character at which an item (a unit or a word) begins whatever came before. A thread owns the
// shingles that begin from the first seam in its strip up to the first seam after it, and reads on until it
// has completed them.

struct Text {
    const u8* __restrict__ bytes;
    int size;
    const u32* __restrict__ table;

    __device__ bool begins_character(int at) const {
        return (bytes[at] & 0xC0) != 0x80 || at == 0 || bytes[at - 1] < 0x80;
    }

    // The table entry of the character at `at`, and in `next` the place of the one after it.
    __device__ u32 entry(int at, int& next) const {
        u32 point = bytes[at];
        next = at + 1;
        if (point >= 0x80) {
            int more = point >= 0xF0 ? 3 : point >= 0xE0 ? 2 : point >= 0xC0 ? 1 : -1;
            point &= 0x7F >> (more + 1);
            for (; next < size && (bytes[next] & 0xC0) == 0x80; next++)
                if (next - at <= more) point = point << 6 | (bytes[next] & 0x3F);
            if (more < 0 || next - at <= more) point = REPLACEMENT;
            if (point > LAST_CODE_POINT) point = LAST_CODE_POINT;
        }
        return table[point];
    }

    __device__ bool is_seam(int at, u32 found) const {
        if (found >= IRREGULAR || found == SPACE) return false;
        return !WORDS || (found & ALONE) || (bytes[at - 1] < 0x80 && table[bytes[at - 1]] == SPACE);
    }
};

struct Shingler {
    Pair* window;  // the last SHINGLE_SIZE items, THREADS apart in shared memory
    Pair* out;
    int items = 0, oldest = 0, written = 0, owned = 0x7FFFFFFF;
    Pair rolling = {0, 0};
    u32 unit = SPACE;  // held back, since marks may follow
    bool has_unit = false, in_word = false;
    u64 word = 0;

    __device__ Shingler(Pair* window, Pair* out) : window(window), out(out) {}

    __device__ void write() { out[written++] = Pair{mix32(rolling.low), mix32(rolling.high)}; }

    __device__ void add_item(Pair item) {
        Pair leaving = items >= SHINGLE_SIZE ? window[oldest * THREADS] : Pair{0, 0};
        window[oldest * THREADS] = item;
        oldest = oldest + 1 == SHINGLE_SIZE ? 0 : oldest + 1;
        rolling.low = rolling.low * LOW_BASE + item.low - leaving.low * LOW_EXIT;
        rolling.high = rolling.high * HIGH_BASE + item.high - leaving.high * HIGH_EXIT;
        if (++items >= SHINGLE_SIZE && written < owned) write();
    }

    __device__ void end_word() {
        if (in_word) add_item(Pair{u32(word >> 32), u32(word)});
        in_word = false;
        word = 0;
    }

    __device__ void end_unit() {
        if (!has_unit) return;
        has_unit = false;
        if (!WORDS) return add_item(Pair{unit, mix32(unit + GOLDEN32)});
        if (unit == SPACE || (unit & ALONE)) end_word();
        if (unit == SPACE) return;
        word = (word + unit - SPACE) * WORD_BASE;
        in_word = true;
        if (unit & ALONE) end_word();
    }

    __device__ void add_unit(u32 next) {
        if (next == SPACE && unit == SPACE) return;
        end_unit();
        unit = next;
        has_unit = true;
    }

    __device__ void add_irregular(const u32* row) {
        if (!row[0]) {
            for (u32 column = 1; column <= MAX_UNITS_PER_CODE_POINT && row[column]; column++) add_unit(row[column]);
        } else if (unit != LETTER_I || row[0] != DOT_ABOVE) {
            unit = (unit + row[0] - MARKED) | MARKED;
            has_unit = true;
        }
    }
};

// A character never makes more items than it has bytes, so shingles are written from the place of their
// seam without meeting the next thread's.
extern "C" __global__ void hash_shingles(
    const u8* data, const int* offsets, const int* first_strips, i64 documents, const u32* table,
    const u32* irregular, Pair* shingles, Span* spans, u8* declined
) {
    __shared__ Pair windows[SHINGLE_SIZE * THREADS];
    const int strip = blockIdx.x * THREADS + threadIdx.x;
    if (strip >= first_strips[documents]) return;
    const int document = owner(first_strips, documents, strip);
    const Text text = {data + offsets[document], offsets[document + 1] - offsets[document], table};
    const int start = (strip - first_strips[document]) * STRIP_BYTES;
    const int stop = min(start + STRIP_BYTES, text.size);

    int at = start, next;
    if (start > 0)
        while (at < stop && !(text.begins_character(at) && text.is_seam(at, text.entry(at, next)))) at++;
    spans[strip] = Span{0, 0};
    if (at == stop) return;

    const int first = offsets[document] + at;
    Shingler shingler(windows + threadIdx.x, shingles + first);
    bool past_seam = false;
    for (; at < text.size; at = next) {
        const u32 entry = text.entry(at, next);
        if (at >= stop) {
            if (at - stop > OVERRUN_BYTES) {
                declined[document] = 1;
                return;
            }
            if (!past_seam && text.is_seam(at, entry)) {
                shingler.end_unit();
                shingler.end_word();
                shingler.owned = shingler.items;
                past_seam = true;
            }
            // The first thread must also learn whether the text is shorter than a shingle.
            if (shingler.written == shingler.owned && shingler.items >= SHINGLE_SIZE) break;
        }
        if (entry < IRREGULAR) shingler.add_unit(entry);
        else shingler.add_irregular(irregular + (entry - IRREGULAR) * (1 + MAX_UNITS_PER_CODE_POINT));
    }
    if (shingler.unit != SPACE) shingler.end_unit();
    shingler.end_word();
    if (start == 0 && shingler.items > 0 && shingler.items < SHINGLE_SIZE) shingler.write();
    spans[strip] = Span{first, shingler.written};
}
