"""The shape of a transformer, as far as its traffic depends on it."""

from dataclasses import dataclass

BF16_BYTES = 2
# DeepEP's FP8 copy has a 4-byte scale for every 128 elements, and a header.
_FP8_SCALE_SHARE = 4 / 128
_FP8_HEADER_BYTES = 16
# A gated MLP has three matrices.
_MLP_MATRICES = 3


def fp8_bytes(hidden_size: int) -> int:
    """A token as 8-bit numbers, with their scale factors."""
    return round(hidden_size * (1 + _FP8_SCALE_SHARE))


@dataclass(frozen=True)
class Model:
    """Sizes count elements, not bytes. `attention_parameters` is for one layer."""

    hidden_size: int
    layers: int
    vocabulary: int
    attention_parameters: int
    ffn_size: int
    experts: int = 0
    expert_ffn_size: int = 0
    shared_experts: int = 0
    # So many leading layers have no experts.
    dense_layers: int = 0
    # How many copies of each token are dispatched.
    copies: int = 0
    fp8_dispatch: bool = False
    # How many experts a token chooses, if not `copies`. They lie in `copies` of so many groups.
    top_k: int = 0
    expert_groups: int = 1

    def has_experts(self, layer: int) -> bool:
        """Whether this layer, counted from 0, routes its tokens."""
        return self.experts > 0 and layer >= self.dense_layers

    @property
    def combine_bytes(self) -> int:
        """The size of one copy of a token on its way back from an expert."""
        return BF16_BYTES * self.hidden_size

    @property
    def dispatch_bytes(self) -> int:
        """The size of one copy of a token on its way to an expert."""
        if not self.fp8_dispatch:
            return self.combine_bytes
        return fp8_bytes(self.hidden_size) + _FP8_HEADER_BYTES

    def expert_parameters(self, layers: range) -> int:
        """In the routed experts of these layers."""
        each = _MLP_MATRICES * self.hidden_size * self.expert_ffn_size
        return sum(map(self.has_experts, layers)) * self.experts * each

    def dense_parameters(self, layers: range) -> int:
        """All the others but the norms. The first and last layers bring an embedding each."""
        sparse = sum(map(self.has_experts, layers))
        widths = (len(layers) - sparse) * self.ffn_size
        widths += sparse * self.shared_experts * self.expert_ffn_size
        embeddings = (0 in layers) + (self.layers - 1 in layers)
        rows = _MLP_MATRICES * widths + sparse * self.experts + embeddings * self.vocabulary
        return len(layers) * self.attention_parameters + rows * self.hidden_size


PRESETS = {
    # A token chooses eight experts on at most four nodes, and is sent once to each node.
    "deepseek-v3": Model(
        hidden_size=7168,
        layers=61,
        vocabulary=129_280,
        attention_parameters=187_105_280,
        ffn_size=18_432,
        experts=256,
        expert_ffn_size=2048,
        shared_experts=1,
        dense_layers=3,
        copies=4,
        fp8_dispatch=True,
        top_k=8,
        expert_groups=8,
    ),
    "mixtral": Model(
        hidden_size=4096,
        layers=32,
        vocabulary=32_000,
        attention_parameters=41_943_040,
        ffn_size=14_336,
        experts=8,
        expert_ffn_size=14_336,
        copies=2,
    ),
}
