"""The U-Nets' losses."""

from .blocks import LOG_OFFSET
from .net import Net

# For the differences between neighbours, by level.
EDGE_WEIGHTS = {1: 1.5, 2: 1.2, 4: 1, 8: 1, 16: 0.8, 32: 0.5}


class Losses:
    """Caffe sums where we want means, so weights are divided by the size of a batch."""

    def __init__(self, net: Net, batch: int, crop: int) -> None:
        self.net, self.batch, self.crop = net, batch, crop

    def _add_norms(
        self, blob: str, level: int, channels: float, l1: float = 0, l2: float = 0
    ) -> None:
        count = self.batch * channels * (self.crop // level) ** 2
        for name, operation, weight in (("loss", "ASUM", l1), ("squared_loss", "SUMSQ", l2)):
            if weight:
                extra = f"loss_weight: {weight / count:.3g} "
                settings = f"operation: {operation}"
                self.net.add_layer("Reduction", f"{blob}_{name}", [blob], settings, extra=extra)

    def _add_colour_loss(self, blob: str, channels: float, weight: float) -> None:
        red, green, blue = self.net.add_channel_slice(blob)
        self._add_norms(self.net.add_difference(f"{blob}/warmth", red, blue), 2, channels, weight)
        greenness = self.net.add_sum(
            f"{blob}/green", red, green, blue, coefficients=(-0.5, 1, -0.5)
        )
        self._add_norms(greenness, 2, channels, weight)

    def _subtract_weighted_mean(self, name: str, error: str, weight: str, axis: int) -> str:
        net = self.net
        total = net.add_mean(
            f"{name}/total", net.add_product(f"{name}/weighted", error, weight), axis
        )
        mean_weight = net.add_mean(f"{name}/cover", weight, axis)
        shift = net.add_product(
            f"{name}/shift", total, net.add_power(f"{name}/per", mean_weight, -1, "scale: -1")
        )
        return net.add_layer("Bias", name, [error, shift], "axis: 0")

    def _add_finite_difference(self, name: str, axis: int, error: str, weight: str) -> str:
        net, sides, edges = self.net, [], []
        for blob in (error, weight):
            tops = [f"{name}/{blob}_edge", f"{name}/{blob}_b"]
            edge, shifted = net.add_slice(
                f"{name}/{blob}", blob, tops, f"axis: {axis} slice_point: 1"
            )
            sides.append((net.add_layer("Crop", f"{name}/{blob}_a", [blob, shifted]), shifted))
            edges.append(edge)
        net.add_layer("Silence", f"{name}/edges", edges, tops=[])
        return net.add_product(f"{name}/weighted", *sides[1], net.add_difference(name, *sides[0]))

    def add_shading_loss(self, s: str) -> None:
        net = self.net
        net.add_comment(
            "The error in log shading, times the mask. It anchors the albedo's level and tint."
        )
        net.add_layer(
            "Log",
            "true_s",
            [net.add_scale("exposed_truth", "shading", "gain")],
            f"shift: {LOG_OFFSET}",
        )
        error, weight = (
            net.add_difference("error1", s, "true_s"),
            net.add_channel_tile("weight1", "mask"),
        )
        weighted = net.add_product("weighted1", error, weight)
        self._add_norms(weighted, 1, 3, 0.35)
        net.add_comment(
            "Differences of the error between neighbours, at six scales. Its mean cancels."
        )
        for level, l1 in EDGE_WEIGHTS.items():
            if level > 1:
                weighted = net.add_pooling(f"weighted{level}", weighted)
                weight = net.add_pooling(f"weight{level}", weight)
                per_weight = net.add_power(f"per_weight{level}", weight, -1, "shift: 1e-4")
                error = net.add_product(f"error{level}", weighted, per_weight)
            for name, axis in ((f"dx{level}", 3), (f"dy{level}", 2)):
                change = self._add_finite_difference(name, axis, error, weight)
                self._add_norms(change, level, 3, l1, 2 * l1 * (level < 32))
        net.add_comment(
            "The error's colour alone, which the larger error in brightness would drown."
        )
        self._add_colour_loss("weighted2", 1, 0.4)

    def add_albedo_loss(self) -> None:
        net = self.net
        net.add_comment("The error less its mean, which ties distant parts of an image together.")
        spread = self._subtract_weighted_mean("centred", "error4", "weight4", 1)
        self._add_norms(net.add_product("spread", spread, "weight4"), 4, 3, l2=0.8)
        net.add_comment("""The albedo itself at that scale, so that light materials count as to the
            eye. The Sigmoid of log a is a / (1 + a), which no wild pixel can blow up.""")
        truth = net.add_pooling(
            "true_log4",
            net.add_pooling("true_log2", net.add_difference("true_log1", "x1", "true_s")),
        )
        aligned = net.add_layer(
            "Sigmoid", "aligned_albedo", [net.add_difference("log_albedo4", truth, spread)]
        )
        residual = net.add_difference(
            "albedo_error", aligned, net.add_layer("Sigmoid", "true_albedo", [truth])
        )
        self._add_norms(net.add_product("albedo", residual, "weight4"), 4, 3, l2=100)

    def add_pairs_loss(self) -> None:
        net, halves = self.net, []
        net.add_comment("""Rows come in pairs that show one view under two lights. What differs
            between their errors is light that leaked into the albedo.""")
        for blob in ("error2", "weight2"):
            shape = "shape { dim: -1 dim: 6 dim: 0 dim: 0 }"
            paired = net.add_layer("Reshape", f"{blob}/pairs", [blob], shape)
            halves.append(
                net.add_slice(f"{blob}/lights", paired, [f"{blob}/first", f"{blob}/second"])
            )
        both = net.add_product("both", *halves[1])
        change = self._subtract_weighted_mean(
            "change", net.add_difference("difference", *halves[0]), both, 2
        )
        self._add_norms(net.add_product("leak", change, both), 2, 1.5, 2.2, 1.8)
        self._add_colour_loss("leak", 0.5, 3.5)

    def add_contrast_loss(self) -> None:
        net = self.net
        net.add_comment("""A flat albedo leaks no light, so the last loss greys black things. This
            one is the covariance of the error with the true albedo, which that raises.""")
        truth = self._subtract_weighted_mean("true_contrast", "true_log4", "weight4", 1)
        self._add_norms(
            net.add_mean("greying", net.add_product("greyed", "spread", truth), 1),
            self.crop,
            1,
            3.5,
        )

    def add_highlights_loss(self, highlights: str) -> None:
        net = self.net
        net.add_comment("The highlights, at the image's exposure level.")
        residual = net.add_difference(
            "gloss_error", highlights, net.add_scale("true_gloss", "highlights", "gain")
        )
        self._add_norms(net.add_product("gloss_miss", residual, "weight1"), 1, 3, 1, 12)
