from functools import partial
from itertools import repeat

import pytest
import torch

from parsing.engine.learned.networks.layers import TrainableNetwork
from parsing.engine.learned.training.optimizer import (
    MOMENTUM,
    NEWTON_SCHULZ_COEFFICIENTS,
    NEWTON_SCHULZ_STEPS,
    apply_muon_step,
    orthogonalize_matrix,
    train_network,
)


def test_apply_muon_step_matches_torch_muon():
    generator = torch.Generator().manual_seed(0)
    initial = torch.randn(12, 7, generator=generator)
    actual, expected = torch.nn.Parameter(initial.clone()), torch.nn.Parameter(initial.clone())
    momentum_buffer = torch.zeros_like(initial)
    reference_optimizer = torch.optim.Muon(
        [expected], 0.1, 0.05, momentum=MOMENTUM, ns_steps=4, adjust_lr_fn="match_rms_adamw"
    )
    for _ in range(3):
        actual.grad = torch.randn(12, 7, generator=generator)
        expected.grad = actual.grad.clone()
        apply_muon_step(actual, momentum_buffer, learning_rate=0.1, weight_decay=0.05)
        reference_optimizer.step()
    assert (actual - expected).norm() < 0.05 * (expected - initial).norm()


@pytest.mark.parametrize("rank", [0, 1, 24])
def test_orthogonalize_matrix_applies_polynomial_to_singular_values(rank):
    torch.manual_seed(0)
    matrix = torch.randn(24, rank) @ torch.randn(rank, 200)
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values / values.norm().clamp(min=1e-7)
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        values = linear * values + cubic * values**3 + quintic * values**5
    expected = (left * values @ right).float()
    torch.testing.assert_close(orthogonalize_matrix(matrix), expected, atol=1e-3, rtol=0)


class Regressor(TrainableNetwork):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(5, 3)

    def get_adamw_matrices(self):
        return []

    def compute_loss(self, inputs):
        return (self.layer(inputs) - inputs[:, :3]).square().mean()


def train_regressor(shard_count):
    torch.manual_seed(0)
    network, inputs = Regressor(), torch.randn(8, 5)
    minibatch = [partial(network.compute_loss, shard) for shard in inputs.chunk(shard_count)]
    initial_loss = network.compute_loss(inputs)
    train_network(network, repeat(minibatch), 30, (0.1, 0), lambda fraction: None)
    assert network.compute_loss(inputs) < initial_loss / 2
    return network.state_dict()


def test_train_network_gives_same_weights_for_one_and_two_shards():
    thread_count = torch.get_num_threads()
    torch.testing.assert_close(train_regressor(2), train_regressor(1), atol=0.02, rtol=0)
    assert torch.get_num_threads() == thread_count
