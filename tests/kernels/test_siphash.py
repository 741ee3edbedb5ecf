import ctypes
import subprocess
import sysconfig
from pathlib import Path

import siltmq._kernels

# For the key 00 01 ... 0f and the message 00 01 ... of each length, from OpenSSL 3.0:
# openssl mac -macopt hexkey:KEY -macopt size:16 -macopt c-rounds:1 -macopt d-rounds:3 SIPHASH
VECTORS = {
    0: "E77EBCB22788A5BEFD62DB6ADD303001",
    1: "FC6F370460D3EDA85E0573CC2B2FF063",
    7: "1084B923F2AAE0C3A62F2EC80848AB77",
    8: "AA12FEE1D5E3DAB4724F16AB35F9C799",
    9: "81DDB8042CF33994F4720E0094137C42",
    15: "C17E5505B2BD526C2921CDEC1E7E0109",
    16: "D0A8D95715518EEBB513B0F83D9E1793",
    63: "4C5800E34EFE426F079F6B0AA75260AD",
}
# No kernel shows Python a whole digest.
SOURCE = """
#include "siphash.h"
void digest(const uint8_t *message, size_t size, Digest *out) {
    *out = siphash(0x0706050403020100, 0x0f0e0d0c0b0a0908, message, size);
}
"""


def test_digests_are_those_of_openssl(tmp_path):
    library, headers = tmp_path / "siphash.so", Path(siltmq._kernels.__file__).parent
    command = [*sysconfig.get_config_var("CC").split(), "-shared", "-fPIC", "-O2", f"-I{headers}"]
    subprocess.run([*command, "-xc", "-", "-o", library], input=SOURCE, text=True, check=True)
    out, digest = ctypes.create_string_buffer(16), ctypes.CDLL(library).digest
    for size, expected in VECTORS.items():
        digest(bytes(range(size)), ctypes.c_size_t(size), out)
        assert out.raw == bytes.fromhex(expected)
