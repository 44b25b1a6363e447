// From shingle hashes to keys and signatures.
//
// A document's sketch is HASHES cells and a count of its shingles, all zero at first. A SimHash cell counts
// votes. A MinHash cell holds the complement of (is a reserve, value), so that tiles merge by atomicMax.

#define SKETCH_CELLS (HASHES + 1)

__device__ inline u32 reserve_factor(int bin) { return mix32(bin + GOLDEN32); }

__device__ inline u32 count_votes(const Pair* shingles, const Span* spans, int strips, int bit) {
    const u32 factor = reserve_factor(bit / 32);
    u32 votes = 0;
    for (int strip = 0; strip < strips; strip++)
        for (int at = spans[strip].first, stop = at + spans[strip].count; at < stop; at++)
            votes += mix32(factor * shingles[at].low + shingles[at].high) >> bit % 32 & 1;
    return votes;
}

__device__ inline u32 least_reserve(const Pair* shingles, const Span* spans, int strips, int bin) {
    const u32 factor = reserve_factor(bin);
    // Where the signature has planes, a reserve is made of one half of each hash.
    const u32 shift = PLANE_WORDS ? bin % 2 * 16 : 0, mask = PLANE_WORDS ? 0xFFFFu : EMPTY;
    u32 least = EMPTY;
    for (int strip = 0; strip < strips; strip++)
        for (int at = spans[strip].first, stop = at + spans[strip].count; at < stop; at++)
            least = min(least, (factor * (shingles[at].low >> shift) + (shingles[at].high >> shift)) & mask);
    return least;
}

// One block for each tile: up to TILE_STRIPS strips of one document.
extern "C" __global__ void sketch_tiles(
    const Pair* __restrict__ shingles, const Span* __restrict__ spans, const int* first_strips,
    const int* first_tiles, i64 documents, u64* sketches
) {
    const int document = owner(first_tiles, documents, blockIdx.x);
    const int first = first_strips[document] + (blockIdx.x - first_tiles[document]) * TILE_STRIPS;
    const int strips = min(TILE_STRIPS, first_strips[document + 1] - first);
    u64* sketch = sketches + i64(document) * SKETCH_CELLS;
    spans += first;

    for (int strip = threadIdx.x; strip < strips; strip += THREADS)
        atomicAdd(sketch + HASHES, u64(spans[strip].count));
#if SIMHASH
    for (int bit = threadIdx.x; bit < HASHES; bit += THREADS)
        atomicAdd(sketch + bit, u64(count_votes(shingles, spans, strips, bit)));
#else
    __shared__ u32 minima[HASHES];
    for (int bin = threadIdx.x; bin < HASHES; bin += THREADS) minima[bin] = EMPTY;
    __syncthreads();
    for (int strip = 0; strip < strips; strip++)
        for (int at = threadIdx.x; at < spans[strip].count; at += THREADS) {
            const u32 value = shingles[spans[strip].first + at].low;
            atomicMin(minima + ((value & 0xFFFF) * HASHES >> 16), value);
        }
    __syncthreads();
    for (int bin = threadIdx.x; bin < HASHES; bin += THREADS) {
        u64 cell = minima[bin];
        if (cell == EMPTY) cell = 1ull << 32 | least_reserve(shingles, spans, strips, bin);
        atomicMax(sketch + bin, ~cell);
    }
#endif
}

__device__ inline u32 minhash_value(const u64* sketch, int bin) { return mix32(u32(~sketch[bin])); }

__device__ inline u32 simhash_bit(const u64* sketch, int bit) { return 2 * sketch[bit] > sketch[HASHES]; }

__device__ inline u64 band_key(const u64* sketch, int band) {
    u64 state = (band + 1) * GOLDEN64;
    if (SIMHASH) {
        u64 bits = 0;
        for (int bit = band, place = 0; bit < HASHES; bit += BANDS, place++) {
            if (place == 64) state = mix64(state ^ bits), bits = 0;
            bits = bits << 1 | simhash_bit(sketch, bit);
        }
        state ^= bits;
    } else {
        for (int bin = band * ROWS; bin < (band + 1) * ROWS; bin++) {
            state = (state ^ minhash_value(sketch, bin)) * MIX64_FIRST;
            state ^= state >> 32;
        }
    }
    state = mix64(state);
    return state ? state : 1;
}

__device__ inline u8 signature_byte(const u64* sketch, int place) {
#if PLANE_WORDS
    const int plane = place / (4 * PLANE_WORDS), first = place % (4 * PLANE_WORDS) * 8;
    u32 byte = 0;
    for (int bin = first; bin < min(first + 8, HASHES); bin++)
        byte |= (SIMHASH ? simhash_bit(sketch, bin) : minhash_value(sketch, bin) >> plane & 1) << bin % 8;
    return u8(byte);
#else
    return u8(minhash_value(sketch, place));
#endif
}

// One thread for each key and each signature byte.
extern "C" __global__ void finish_documents(const u64* sketches, i64 documents, u64* keys, u8* signatures) {
    const i64 output = i64(blockIdx.x) * THREADS + threadIdx.x;
    const i64 document = output / (BANDS + SIGNATURE_BYTES);
    const int place = output % (BANDS + SIGNATURE_BYTES);
    if (document >= documents) return;
    const u64* sketch = sketches + document * SKETCH_CELLS;
    const bool blank = sketch[HASHES] == 0;
    if (place < BANDS) keys[document * BANDS + place] = blank ? 0 : band_key(sketch, place);
    else signatures[document * SIGNATURE_BYTES + place - BANDS] = blank ? 0 : signature_byte(sketch, place - BANDS);
}
