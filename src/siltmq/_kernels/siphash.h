/* SipHash-1-3 with a 128-bit result: keyed, so that no client can choose keys that collide. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint64_t low, high;
} Digest;

static inline uint64_t sip_rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4]) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = sip_rotate(v[1], 13) ^ v[0];
    v[3] = sip_rotate(v[3], 16) ^ v[2];
    v[0] = sip_rotate(v[0], 32);
    v[2] += v[1];
    v[0] += v[3];
    v[1] = sip_rotate(v[1], 17) ^ v[2];
    v[3] = sip_rotate(v[3], 21) ^ v[0];
    v[2] = sip_rotate(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

static inline uint64_t sip_squeeze(uint64_t v[4]) {
    for (int round = 0; round < 3; round++) sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static inline Digest siphash(uint64_t key0, uint64_t key1, const uint8_t *data, size_t size) {
    uint64_t v[4] = {key0 ^ 0x736f6d6570736575ULL, key1 ^ 0x646f72616e646f6dULL ^ 0xee,
                     key0 ^ 0x6c7967656e657261ULL, key1 ^ 0x7465646279746573ULL};
    uint64_t word, last = (uint64_t)size << 56;
    for (; size >= 8; data += 8, size -= 8) {
        memcpy(&word, data, 8);
        sip_absorb(v, word);
    }
    while (size--) last |= (uint64_t)data[size] << 8 * size;
    sip_absorb(v, last);

    Digest digest;
    v[2] ^= 0xee;
    digest.low = sip_squeeze(v);
    v[1] ^= 0xdd;
    digest.high = sip_squeeze(v);
    return digest;
}
