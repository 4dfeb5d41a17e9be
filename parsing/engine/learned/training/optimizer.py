"""The training loop of every head: Muon and AdamW, linear decay, and an average of the weights."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import torch
from torch import Tensor
from torch.optim import swa_utils

from parsing.engine import device
from parsing.engine.learned.networks.layers import TrainableNetwork

WARMUP_STEPS = 20
MAX_SHARD_COUNT = 2
MOMENTUM = 0.8
# Keller Jordan's coefficients of x, x³ and x⁵ for Muon's Newton-Schulz iteration.
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 4

type Minibatch = Sequence[Callable[[], Tensor]]
"""Functions that each return the loss of one shard. If there are several, none draws randomness."""


def get_shard_count() -> int:
    """Return the shards per minibatch.

    The heads' operations are too small for two CPU cores to share, so each core takes a shard.
    """
    return min(device.get_parallel_task_count(), MAX_SHARD_COUNT)


def train_network(
    network: TrainableNetwork,
    minibatches: Iterator[Minibatch],
    step_count: int,
    learning_rates: tuple[float, float],
    report_progress: Callable[[float], None],
    weight_decay: float = 0.05,
) -> None:
    """Train `network` in place for `step_count` steps, each on the next of `minibatches`.

    The learning rate goes linearly from `learning_rates[0]` to `learning_rates[1]`, with warmup.
    Hidden matrices use Muon, which converges in far fewer steps, and only they get `weight_decay`.
    The final weights are an exponential moving average, which has less variance than the last step.
    """
    adamw_matrices = set(network.get_adamw_matrices())
    momentum_buffers = {
        parameter: torch.zeros_like(parameter)
        for parameter in network.parameters()
        if parameter.ndim == 2 and parameter not in adamw_matrices
    }
    adamw = torch.optim.AdamW(
        [parameter for parameter in network.parameters() if parameter not in momentum_buffers],
        weight_decay=0,
        betas=(0.9, 0.99),
        fused=True,
    )
    ema_decay = max(0.0, 1 - 30 / step_count)
    ema = swa_utils.AveragedModel(network, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(ema_decay))
    initial_rate, final_rate = learning_rates
    parameters, minibatch = list(network.parameters()), next(minibatches)
    # Largest first, so that the threads finish together.
    matrices = sorted(momentum_buffers, key=lambda matrix: -matrix.numel())
    buffers = [momentum_buffers[matrix] for matrix in matrices]

    def compute_gradients(compute_loss: Callable[[], Tensor]) -> tuple[Tensor, ...]:
        loss = compute_loss() / len(minibatch)
        return torch.autograd.grad(loss, parameters, materialize_grads=True)

    with device.open_thread_pool(len(minibatch)) as pool:
        for step in range(step_count):
            report_progress(step / step_count)
            shard_gradients = pool.map(compute_gradients, minibatch)
            # The next minibatch is sampled while the threads compute.
            next_minibatch = next(minibatches)
            for parameter, *gradients in zip(parameters, *shard_gradients, strict=True):
                parameter.grad = sum(gradients[1:], gradients[0]).contiguous()
            learning_rate = initial_rate + (final_rate - initial_rate) * step / step_count
            learning_rate *= min(1, (step + 1) / WARMUP_STEPS)
            apply_step = partial(
                apply_muon_step, learning_rate=learning_rate, weight_decay=weight_decay
            )
            muon_steps = pool.map(apply_step, matrices, buffers)
            adamw.param_groups[0]["lr"] = learning_rate
            adamw.step()
            list(muon_steps)
            ema.update_parameters(network)
            minibatch = next_minibatch
    network.zero_grad()
    network.load_state_dict(ema.module.state_dict())


@torch.no_grad()
def apply_muon_step(
    parameter: Tensor, momentum_buffer: Tensor, learning_rate: float, weight_decay: float
) -> None:
    """Update `parameter` along its orthogonalized Nesterov momentum, scaled to AdamW's RMS.

    `torch.optim.Muon` always multiplies in bfloat16, 50 times slower on a CPU that lacks it.
    """
    if parameter.grad is not None:
        momentum_buffer.lerp_(parameter.grad, 1 - MOMENTUM)
        update = parameter.grad.lerp(momentum_buffer, MOMENTUM)
        step_size = 0.2 * learning_rate * max(parameter.shape) ** 0.5
        parameter.mul_(1 - learning_rate * weight_decay)
        parameter.sub_(orthogonalize_matrix(update), alpha=step_size)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return the float32 `matrix` with its singular values mapped close to 1.

    Each Newton-Schulz step multiplies the matrix by a polynomial of its Gram matrix. Accumulating
    those square factors takes two products with the matrix itself, instead of two per step.
    """
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    gram = matrix @ matrix.T
    factors: list[Tensor] = []
    for _ in range(NEWTON_SCHULZ_STEPS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(gram.addmm(gram, gram, beta=cubic, alpha=quintic))
        factors[-1].diagonal().add_(linear)
    return reduce(torch.matmul, reversed(factors)) @ matrix
