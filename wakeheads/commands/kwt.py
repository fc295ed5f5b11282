"""The Keyword Transformer: post-norm blocks over frames and a class token."""

import torch
from torch import Tensor, nn

HEAD_DIM, BLOCKS, POSITIONS = 64, 12, 99
INITIAL_STD = 0.02


class _Block(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        dim = heads * HEAD_DIM
        self.query_key_value, self.mix = nn.Linear(dim, 3 * dim, bias=False), nn.Linear(dim, dim)
        self.mlp = nn.Sequential(nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim))
        self.attention_norm, self.mlp_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.query_key_value(x).unflatten(2, (3, -1, HEAD_DIM)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = self.attention_norm(x + self.mix(attended))
        return self.mlp_norm(x + self.mlp(x))


class KeywordTransformer(nn.Module):
    def __init__(self, input_dim: int, classes: int, heads: int) -> None:
        super().__init__()
        dim = heads * HEAD_DIM
        self.embed, self.output = nn.Linear(input_dim, dim), nn.Linear(dim, classes)
        self.class_token = nn.Parameter(INITIAL_STD * torch.randn(1, 1, dim))
        self.positions = nn.Parameter(INITIAL_STD * torch.randn(POSITIONS, dim))
        self.blocks = nn.Sequential(*(_Block(heads) for _ in range(BLOCKS)))
        for layer in self.blocks.modules():
            if isinstance(layer, nn.Linear):  # Twelve post-norm blocks train only from small branches.
                nn.init.trunc_normal_(layer.weight, std=INITIAL_STD)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        tokens = torch.cat([self.class_token.expand(len(x), -1, -1), self.embed(x)], dim=1)
        return self.output(self.blocks(tokens + self.positions[: tokens.shape[1]])[:, 0])
