import pytest
import torch
from torch.nn import functional

from finescale.core.networks.discriminators import Discriminator, MetaAconC, UNetDiscriminator
from finescale.core.training.fit.losses import discriminator_loss, generator_loss


def parameter_count(*parts):
    with torch.device("meta"):
        return sum(weights.numel() for weights in Discriminator(3, 96, parts=parts).parameters())


def test_each_part_switches_on_its_own():
    assert parameter_count() == pytest.approx(23.6e6, rel=0.005)
    assert parameter_count() - parameter_count("ghost") == pytest.approx(4.69e6 / 2, rel=0.01)
    assert parameter_count() < parameter_count("acon") < parameter_count("acon", "gam")


@pytest.mark.parametrize("parts", [(), ("ghost",), ("acon",), ("gam",), ("ghost", "acon", "gam")])
def test_it_learns_to_tell_sharp_from_blurred(parts):
    torch.manual_seed(0)
    discriminator = Discriminator(2, 20, width=5, parts=parts)
    optimiser = torch.optim.Adam(discriminator.parameters(), 0.01, fused=True)
    for _ in range(40):
        sharp = torch.rand(8, 2, 20, 20)
        real, fake = discriminator(torch.cat((sharp, functional.avg_pool2d(sharp, 3, 1, 1)))).chunk(
            2
        )
        optimiser.zero_grad()
        discriminator_loss(real, fake, False).backward()
        optimiser.step()
    assert real.min() > fake.max()


def test_the_unet_has_the_published_size_and_judges_each_pixel_of_any_image():
    with torch.device("meta"):
        assert sum(weights.numel() for weights in UNetDiscriminator(3).parameters()) == 4_376_897
    assert UNetDiscriminator(5, width=2)(torch.rand(2, 5, 18, 27)).shape == (2, 18, 27)


def test_meta_acon_c_follows_its_formula():
    layer, x = MetaAconC(4), torch.randn(2, 4, 5, 5)
    (p1, p2), beta = layer.slopes, layer.switch(x.mean(dim=(2, 3)))[..., None, None]
    expected = (p1 - p2) * x * torch.sigmoid(beta * (p1 - p2) * x) + p2 * x
    torch.testing.assert_close(layer(x), expected)


def test_the_relativistic_loss_sees_only_differences():
    real, fake = torch.tensor([2.0, 1.0]), torch.tensor([0.5, -1.0])
    assert discriminator_loss(real + 5, fake + 5, True) == pytest.approx(
        discriminator_loss(real, fake, True)
    )
    assert discriminator_loss(real + 5, fake + 5, False) > discriminator_loss(real, fake, False)
    assert generator_loss(fake, None) == pytest.approx(-torch.sigmoid(fake).log().mean())
    assert generator_loss(fake + 1, real) < generator_loss(fake, real)
