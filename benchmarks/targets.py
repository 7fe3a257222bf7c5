"""The speed-ups over SPU that mpctensor is held to."""

from benchmarks.workloads import YARDSTICK

MEAN_SPEED_UP, MEAN_FEWER_BYTES, MEAN_WITHOUT_AVX512 = 10, 2.5, 5

# Where the peer to beat is not SPU: its seconds and SPU's, from one run on two cores of an AMD EPYC (Zen 5).
# It is CrypTen 0.4.1 for the matrix product, and else MP-SPDZ (replicated ring). SPU's exp is wrong, so does not count.
_OTHER_PEERS = {
    "mul_1m": (0.22, 0.32),
    "relu_1m": (0.67, 1.23),
    "matmul_1024": (0.43, 0.74),
    "exp_100k": (0.33, 0.07),
    "sort_20k": (0.57, 1.53),
}
_NETWORKS = {"resnet18": 25, "lenet_batch_128": 25, "bert_layer": 12}


def target(name: str, plain_setting: bool) -> float:
    """Twice the fastest peer. The peers were timed only in float32 and on loopback."""
    if not plain_setting or name not in YARDSTICK:
        return 2
    peer, spu = _OTHER_PEERS.get(name, (1, 1))
    return _NETWORKS.get(name, 2 * spu / peer)
