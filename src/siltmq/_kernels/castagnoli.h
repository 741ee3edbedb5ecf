/* CRC-32C. Each function takes and returns the raw register, without the final inversion. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static uint32_t slice_table[8][256];

static inline uint32_t times_x(uint32_t crc) { return (crc >> 1) ^ (crc & 1 ? 0x82f63b78u : 0); }

static inline uint64_t word_at(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static uint32_t crc_by_table(uint32_t crc, const uint8_t *at, size_t size) {
    for (; size >= 8; at += 8, size -= 8) {
        uint64_t word = word_at(at) ^ crc;
        crc = 0;
        for (int i = 0; i < 8; i++) crc ^= slice_table[7 - i][(word >> 8 * i) & 0xff];
    }
    for (; size; at++, size--) crc = slice_table[0][(crc ^ *at) & 0xff] ^ (crc >> 8);
    return crc;
}

#if defined(__x86_64__)
#define CRC_TARGET __attribute__((target("sse4.2")))
#define CRC_WORD __builtin_ia32_crc32di
#define CRC_BYTE __builtin_ia32_crc32qi
#define CRC_SUPPORTED __builtin_cpu_supports("sse4.2")
#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
#if defined(__clang__)
#define CRC_TARGET __attribute__((target("crc")))
#define CRC_WORD __builtin_arm_crc32cd
#define CRC_BYTE __builtin_arm_crc32cb
#else
#define CRC_TARGET __attribute__((target("+crc")))
#define CRC_WORD __builtin_aarch64_crc32cx
#define CRC_BYTE __builtin_aarch64_crc32cb
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#define CRC_SUPPORTED (getauxval(AT_HWCAP) & HWCAP_CRC32)
#else
#define CRC_SUPPORTED 1
#endif
#endif

#ifdef CRC_TARGET
/* The instruction has a latency of three cycles, so three lanes run side by side. */
enum { LANE_BYTES = 320 };
static uint32_t lane_table[4][256];

/* The register after a lane's worth of zeros; CRCs are linear, so this joins two lanes. */
static inline uint32_t skip_lane(uint32_t crc) {
    return lane_table[0][crc & 0xff] ^ lane_table[1][(crc >> 8) & 0xff] ^
           lane_table[2][(crc >> 16) & 0xff] ^ lane_table[3][crc >> 24];
}

CRC_TARGET static uint32_t crc_by_instruction(uint32_t crc, const uint8_t *at, size_t size) {
    for (; size >= 3 * LANE_BYTES; at += 3 * LANE_BYTES, size -= 3 * LANE_BYTES) {
        uint64_t first = 0, second = 0, third = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < LANE_BYTES; i += 8) {
            first = CRC_WORD(first, word_at(at + i));
            second = CRC_WORD(second, word_at(at + LANE_BYTES + i));
            third = CRC_WORD(third, word_at(at + 2 * LANE_BYTES + i));
        }
        crc = skip_lane(skip_lane(skip_lane(crc) ^ first) ^ second) ^ third;
    }
    for (; size >= 8; at += 8, size -= 8) crc = CRC_WORD(crc, word_at(at));
    for (; size; at++, size--) crc = CRC_BYTE(crc, *at);
    return crc;
}
#endif

#if defined(__x86_64__) && defined(__linux__) && (__GNUC__ >= 8 || __clang_major__ >= 8)
#include <immintrin.h>
#define FOLD_TARGET __attribute__((target("sse4.2,avx512f,vpclmulqdq")))
#define FOLD_SUPPORTED (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq"))

/* A message keeps its CRC if a part of it is zeroed, and that part times x^distance (modulo the
   polynomial) is added at that distance further on. So all of it folds into its last stride. */
enum { STRIDE_BYTES = 256, LEAST_FOLDED_BYTES = 4 * STRIDE_BYTES, PREFETCH_BYTES = 2048 };
static uint64_t fold_factors[2];

static uint32_t power_of_x(int exponent) {
    uint32_t power = 1u << 31;
    while (exponent--) power = times_x(power);
    return power;
}

FOLD_TARGET static uint32_t crc_by_folding(uint32_t crc, const uint8_t *at, size_t size) {
    if (size < LEAST_FOLDED_BYTES) return crc_by_instruction(crc, at, size);
    __m512i factors = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)fold_factors));
    __m512i sums[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) sums[i] = _mm512_loadu_si512(at + 64 * i);
    sums[0] = _mm512_xor_si512(sums[0], _mm512_maskz_set1_epi32(1, crc));
    for (at += STRIDE_BYTES, size -= STRIDE_BYTES; size >= STRIDE_BYTES; size -= STRIDE_BYTES) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++, at += 64) {
            __builtin_prefetch((const void *)((uintptr_t)at + PREFETCH_BYTES));
            __m512i first = _mm512_clmulepi64_epi128(sums[i], factors, 0x00);
            __m512i second = _mm512_clmulepi64_epi128(sums[i], factors, 0x11);
            sums[i] = _mm512_xor_si512(first, _mm512_xor_si512(second, _mm512_loadu_si512(at)));
        }
    }
    uint8_t last[STRIDE_BYTES];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) _mm512_storeu_si512(last + 64 * i, sums[i]);
    _mm256_zeroupper();
    return crc_by_instruction(crc_by_instruction(0, last, STRIDE_BYTES), at, size);
}
#endif

/* Those that this processor has, the fastest last. */
static uint32_t (*crc_methods[3])(uint32_t, const uint8_t *, size_t);

/* Returns how many methods there are. */
static int crc_prepare(void) {
    int count = 0;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = times_x(crc);
        slice_table[0][byte] = crc;
    }
    for (int slice = 1; slice < 8; slice++)
        for (int byte = 0; byte < 256; byte++) {
            uint32_t crc = slice_table[slice - 1][byte];
            slice_table[slice][byte] = slice_table[0][crc & 0xff] ^ (crc >> 8);
        }
    crc_methods[count++] = crc_by_table;
#ifdef CRC_TARGET
    if (!CRC_SUPPORTED) return count;
    static const uint8_t zeros[LANE_BYTES];
    for (int place = 0; place < 4; place++)
        for (uint32_t byte = 0; byte < 256; byte++)
            lane_table[place][byte] = crc_by_table(byte << 8 * place, zeros, LANE_BYTES);
    crc_methods[count++] = crc_by_instruction;
#endif
#ifdef FOLD_TARGET
    if (!FOLD_SUPPORTED) return count;
    /* With bits in reverse order, a product with a 32-bit factor comes out x^33 too high. */
    fold_factors[0] = power_of_x(8 * STRIDE_BYTES + 64 - 33);
    fold_factors[1] = power_of_x(8 * STRIDE_BYTES - 33);
    crc_methods[count++] = crc_by_folding;
#endif
    return count;
}
