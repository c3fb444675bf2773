"""Caffe layers as text."""

from collections.abc import Sequence

MSRA = 'weight_filler { type: "msra" }'
FIXED = "param { lr_mult: 0 decay_mult: 0 } "


class Net:
    """Collects layers as text. Each method adds one, and returns the name of its top."""

    def __init__(self, frozen_statistics: bool = False) -> None:
        self.lines: list[str] = []
        self.channels: dict[str, int] = {}
        self.frozen_statistics = frozen_statistics
        self.prefix = ""

    def make_prefixed_net(self, prefix: str) -> "Net":
        """A net within this one, whose names get `prefix`."""
        inner = Net(self.frozen_statistics)
        inner.lines, inner.prefix = self.lines, prefix
        return inner

    def add_comment(self, comment: str) -> None:
        self.lines += ["", *(f"# {line.strip()}" for line in comment.splitlines())]

    def add_layer(
        self,
        layer_type: str,
        name: str,
        bottoms: Sequence[str],
        settings: str = "",
        tops: Sequence[str] | None = None,
        extra: str = "",
    ) -> str:
        tops = [name] if tops is None else tops
        fields = [f'name: "{self.prefix}{name}" type: "{layer_type}"']
        fields += [f'bottom: "{self.prefix}{blob}"' for blob in bottoms]
        head = " ".join(fields + [f'top: "{self.prefix}{blob}"' for blob in tops])
        group = {"Deconvolution": "convolution", "BatchNorm": "batch_norm", "HDF5Data": "hdf5_data"}
        tail = extra + (
            f"{group.get(layer_type, layer_type.lower())}_param {{ {settings} }}" * bool(settings)
        )
        line = " ".join(f"layer {{ {head} {tail} }}".split())
        self.lines.append(
            line if len(line) < 120 or not tail else f"layer {{\n  {head}\n  {tail}\n}}"
        )
        if bottoms and tops:
            self.channels.setdefault(tops[0], self.channels.get(bottoms[0], 3))
        return tops[0] if tops else name

    def add_sum(self, name: str, *blobs: str, coefficients: Sequence[float] = ()) -> str:
        return self.add_layer(
            "Eltwise", name, blobs, " ".join(f"coeff: {sign}" for sign in coefficients)
        )

    def add_difference(self, name: str, first: str, second: str) -> str:
        return self.add_sum(name, first, second, coefficients=(1, -1))

    def add_product(self, name: str, *blobs: str) -> str:
        return self.add_layer("Eltwise", name, blobs, "operation: PROD")

    def add_power(self, name: str, blob: str, power: float = 1, extra_settings: str = "") -> str:
        return self.add_layer("Power", name, [blob], f"power: {power} {extra_settings}".strip())

    def add_mean(self, name: str, blob: str, axis: int) -> str:
        return self.add_layer("Reduction", name, [blob], f"operation: MEAN axis: {axis}")

    def add_scale(self, name: str, blob: str, factors: str) -> str:
        return self.add_layer("Scale", name, [blob, factors], "axis: 0")

    def add_pooling(self, name: str, blob: str, pool: str = "AVE") -> str:
        return self.add_layer("Pooling", name, [blob], f"pool: {pool} kernel_size: 2 stride: 2")

    def add_slice(
        self, name: str, blob: str, parts: Sequence[str], settings: str = ""
    ) -> list[str]:
        self.add_layer("Slice", name, [blob], settings, parts)
        return list(parts)

    def add_channel_slice(self, blob: str) -> list[str]:
        return self.add_slice(f"{blob}/planes", blob, [f"{blob}/{c}" for c in "rgb"])

    def add_channel_tile(self, name: str, blob: str) -> str:
        return self.add_layer("Tile", name, [blob], "tiles: 3")

    def add_channel_sum(self, name: str, blob: str, coefficient: float = 1) -> str:
        """The sum of the channels times `each`, in all three."""
        coefficients = [round(coefficient, 6)] * 3 * (coefficient != 1)
        return self.add_channel_tile(
            name,
            self.add_sum(f"{name}/sum", *self.add_channel_slice(blob), coefficients=coefficients),
        )

    def add_relu(self, blob: str) -> str:
        return self.add_layer("ReLU", f"{blob}/relu", [blob], tops=[blob])

    def add_convolution(
        self,
        name: str,
        blob: str,
        output_count: int,
        kernel: int = 1,
        extra_settings: str = f"bias_term: false {MSRA}",
        rates: Sequence[float] = (),
    ) -> str:
        self.channels[name] = output_count
        shape = f"num_output: {output_count} kernel_size: {kernel}" + f" pad: {kernel // 2}" * (
            kernel > 1
        )
        extra = "".join(f"param {{ lr_mult: {rate} }} " for rate in rates)
        return self.add_layer("Convolution", name, [blob], f"{shape} {extra_settings}", extra=extra)

    def add_conv_bn(
        self,
        name: str,
        blob: str,
        output_count: int,
        kernel: int = 3,
        extra_settings: str = "",
        rates: Sequence[float] = (),
        start: str = "",
    ) -> str:
        self.add_convolution(
            name,
            blob,
            output_count,
            kernel,
            f"{extra_settings} bias_term: false {MSRA}".strip(),
            rates,
        )
        statistics = (
            "use_global_stats: true" if self.frozen_statistics else "moving_average_fraction: 0.99"
        )
        self.add_layer("BatchNorm", f"{name}/bn", [name], statistics, [name])
        return self.add_layer("Scale", f"{name}/scale", [name], f"bias_term: true{start}", [name])

    def add_head(self, name: str, blob: str, output_count: int, bias: float) -> str:
        fillers = f'weight_filler {{ type: "gaussian" std: 0.01 }} bias_filler {{ value: {bias} }}'
        return self.add_convolution(name, blob, output_count, 1, fillers)

    def add_upsample2x(self, name: str, blob: str, channels: int, smooth: bool) -> str:
        kernel = "kernel_size: 4 pad: 1" if smooth else "kernel_size: 2"
        filler = 'type: "bilinear"' if smooth else "value: 1"
        settings = f"num_output: {channels} group: {channels} {kernel} stride: 2 bias_term: false"
        settings += f" weight_filler {{ {filler} }}"
        return self.add_layer("Deconvolution", name, [blob], settings, extra=FIXED)

    def add_bilinear_upsample(self, name: str, blob: str, level: int) -> str:
        """Three channels, interpolated from level 2 × `level`."""
        if (per_cover := f"per_cover{level}") not in self.channels:
            ones = self.add_power(f"ones{2 * level}", f"x{2 * level}", 0)
            self.add_power(per_cover, self.add_upsample2x(f"cover{level}", ones, 3, True), -1)
        mean = self.add_product(
            f"{name}/mean", self.add_upsample2x(f"{name}/sum", blob, 3, True), per_cover
        )
        return self.add_layer("Crop", name, [mean, f"x{level}"])
