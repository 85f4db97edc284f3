import pytest
import torch
from torch import nn

from lightning_bio.nn.encoders.transformer import Transformer


def test_it_gives_the_first_token_of_torchs_encoder():
    torch.manual_seed(0)
    ours, tokens = Transformer(16, 4, 3, 32, 0.1).eval(), torch.randn(2, 7, 16)
    expected = tokens
    for layer in ours.layers:
        theirs = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True).eval()
        for part in ("weight", "bias"):
            joined = torch.cat([getattr(layer.query, part), getattr(layer.key_value, part)])
            getattr(theirs.self_attn, f"in_proj_{part}").data = joined.detach()
        theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = (
            layer.mix,
            layer.expand,
            layer.contract,
        )
        expected = theirs(expected)
    torch.testing.assert_close(ours(tokens), expected[:, 0])


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Transformer(4, 1, 1, 4, 0.1).layers[0]._drop(torch.ones(100_001))
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.004)
    assert dropped.mean() == pytest.approx(1, abs=0.005)
