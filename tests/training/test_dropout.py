import pytest

pytest.importorskip("torch")

import torch

from edgewarden.training.dropout import Dropout

pytestmark = pytest.mark.deep


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("share", [0.02, 0.25, 0.9])
def test_it_drops_its_share_and_keeps_the_mean(layout, share):
    x = torch.ones(9, 7, 45, 45).to(memory_format=layout).requires_grad_()
    torch.manual_seed(0)
    y = Dropout(share)(x)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert (y == 0).float().mean(dim=(0, 2, 3)).tolist() == pytest.approx([share] * 7, abs=0.012)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_the_seed_decides_the_mask_and_evaluation_has_none():
    x, layer = torch.ones(1001), Dropout(0.5)
    torch.manual_seed(1)
    first, second = layer(x), layer(x)
    torch.manual_seed(1)
    assert torch.equal(layer(x), first)
    assert not torch.equal(first, second)
    assert torch.equal(layer.eval()(x), x)
