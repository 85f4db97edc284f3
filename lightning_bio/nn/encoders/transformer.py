"""A Transformer encoder that gives only its first token."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class Transformer(nn.Module):
    """torch's `TransformerEncoderLayer`s, less the work on tokens that nothing reads."""

    def __init__(
        self, width: int, heads: int, layers: int, feedforward: int, dropout: float
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _Layer(width, heads, feedforward, dropout) for _ in range(layers)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, width) from (batch, tokens, width)."""
        for remaining, layer in zip(range(len(self.layers), 0, -1), self.layers, strict=True):
            tokens = layer(tokens if remaining > 1 else tokens[:, :1], tokens)
        return tokens[:, 0]


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, feedforward: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mix = nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, feedforward), nn.Linear(feedforward, width)
        self.after_attention, self.after_feedforward = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        parts = (self.query(tokens), *self.key_value(context).chunk(2, dim=-1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = scaled_dot_product_attention(
            query, key, value, dropout_p=self.dropout * self.training
        )
        tokens = self.after_attention(
            tokens + self._drop(self.mix(attended.transpose(1, 2).flatten(2)))
        )
        change = self.contract(self._drop(self.expand(tokens).relu_()))
        out: Tensor = self.after_feedforward(tokens + self._drop(change))
        return out

    def _drop(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and self.training and self.dropout):
            return nn.functional.dropout(x, self.dropout, self.training)
        # On a CPU, torch draws one number a value. Each 64-bit draw here serves four.
        bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
        return x * ((draws >= round((self.dropout - 0.5) * 2**16)).to(x.dtype) / (1 - self.dropout))
