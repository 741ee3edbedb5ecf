/* CRC-32C. Each function takes and returns the raw register, without the final inversion. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static uint32_t slice_table[8][256];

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

static uint32_t (*crc_fastest)(uint32_t, const uint8_t *, size_t) = crc_by_table;

/* Returns whether the processor has the instruction. */
static int crc_prepare(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82f63b78u : 0);
        slice_table[0][byte] = crc;
    }
    for (int slice = 1; slice < 8; slice++)
        for (int byte = 0; byte < 256; byte++) {
            uint32_t crc = slice_table[slice - 1][byte];
            slice_table[slice][byte] = slice_table[0][crc & 0xff] ^ (crc >> 8);
        }
#ifdef CRC_TARGET
    if (CRC_SUPPORTED) {
        static const uint8_t zeros[LANE_BYTES];
        for (int place = 0; place < 4; place++)
            for (uint32_t byte = 0; byte < 256; byte++)
                lane_table[place][byte] = crc_by_table(byte << 8 * place, zeros, LANE_BYTES);
        crc_fastest = crc_by_instruction;
    }
#endif
    return crc_fastest != crc_by_table;
}
