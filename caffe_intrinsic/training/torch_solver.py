"""Caffe's update rules and learning-rate policies, which differ from PyTorch's own."""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from ..engines.nodes import Node
from ..errors import IntrinsicError
from ..formats.schema import Message


def count_lr_steps(solver: Message, iteration: int) -> int:
    if solver.lr_policy == "step":
        return int(iteration // solver.stepsize)
    return sum(iteration >= step for step in solver.stepvalue)


def compute_learning_rate(solver: Message, iteration: int) -> float:
    match solver.lr_policy:
        case "fixed":
            factor = 1.0
        case "step" if solver.stepsize <= 0:
            raise IntrinsicError(
                f"the lr_policy 'step' needs a stepsize above 0, got {solver.stepsize}"
            )
        case "step" | "multistep":
            factor = solver.gamma ** count_lr_steps(solver, iteration)
        case "exp":
            factor = solver.gamma**iteration
        case "inv":
            factor = (1 + solver.gamma * iteration) ** -solver.power
        case "poly":
            factor = (1 - iteration / solver.max_iter) ** solver.power
        case "sigmoid":
            factor = (1 + math.tanh(solver.gamma * (iteration - solver.stepsize) / 2)) / 2
        case _:
            raise IntrinsicError(f"the lr_policy '{solver.lr_policy}' is not one of Caffe's")
    return float(solver.base_lr * factor)


class SolverUpdater:
    def __init__(self, solver: Message, tensors: Mapping[Node, Tensor]) -> None:
        if solver.type not in ("SGD", "Nesterov", "Adam"):
            raise IntrinsicError(f"the solver type '{solver.type}' needs --engine caffe")
        if solver.regularization_type not in ("L1", "L2"):
            raise IntrinsicError(f"unknown regularization_type '{solver.regularization_type}'")
        compute_learning_rate(solver, 0)  # validates lr_policy
        self.solver = solver
        self.tensors = tensors
        # In the order of a solver state: every first moment, then every second.
        moment_count = 2 if solver.type == "Adam" else 1
        self.history = [
            torch.zeros_like(tensor) for _ in range(moment_count) for tensor in tensors.values()
        ]
        # Blobs with the same multipliers are updated together, in a few calls to the GPU.
        self.groups: dict[tuple[float, float], list[int]] = defaultdict(list)
        for k, (node, blob) in enumerate(tensors.items()):
            if blob.requires_grad:
                multipliers = node.attrs.get("lr_mult", 1), node.attrs.get("decay_mult", 1)
                self.groups[multipliers].append(k)

    @torch.no_grad()
    def apply(self, iteration: int) -> None:
        """Apply the gradients, which are summed over `iter_size` batches, and clear them."""
        solver = self.solver
        blobs = list(self.tensors.values())
        scale = 1 / solver.iter_size
        if solver.clip_gradients >= 0:
            norm = float(
                torch.nn.utils.get_total_norm(
                    [tensor.grad for tensor in blobs if tensor.grad is not None]
                )
            )
            scale *= solver.clip_gradients / norm if norm > solver.clip_gradients else 1
        for (lr_mult, decay_mult), indices in self.groups.items():
            weights, history = ([tensors[k] for k in indices] for tensors in (blobs, self.history))
            gradients = [
                torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
                for tensor in weights
            ]
            torch._foreach_mul_(gradients, scale)
            if decay := solver.weight_decay * decay_mult:
                decay_terms = (
                    weights if solver.regularization_type == "L2" else torch._foreach_sign(weights)
                )
                torch._foreach_add_(gradients, decay_terms, alpha=decay)
            rate = compute_learning_rate(solver, iteration) * lr_mult
            if solver.type == "Adam":
                second_moments = [self.history[k + len(blobs)] for k in indices]
                step_count = iteration + 1
                torch._foreach_lerp_(history, gradients, 1 - solver.momentum)
                torch._foreach_mul_(gradients, gradients)
                torch._foreach_lerp_(second_moments, gradients, 1 - solver.momentum2)
                denominators = torch._foreach_sqrt(second_moments)
                torch._foreach_add_(denominators, solver.delta)
                rate *= math.sqrt(1 - solver.momentum2**step_count) / (
                    1 - solver.momentum**step_count
                )
                torch._foreach_addcdiv_(weights, history, denominators, -rate)
            else:
                torch._foreach_mul_(history, solver.momentum)
                torch._foreach_add_(history, gradients, alpha=rate)
                if solver.type == "Nesterov":
                    torch._foreach_sub_(weights, gradients, alpha=rate)
                torch._foreach_sub_(
                    weights, history, alpha=solver.momentum if solver.type == "Nesterov" else 1
                )
        for blob in blobs:
            blob.grad = None
