"""Receipts: what crossed the bus and what ran on the device."""

from dataclasses import dataclass, field

from phyz_env._gpu.errors import ResidencyError

UPLOAD = "upload"
DOWNLOAD = "download"

# The counts of a Receipt, in the order of its fields.
Counts = tuple[int, int, int, int, int, int]


@dataclass
class Receipt:
    """The traffic of a block of code, or of the operations that made a tensor.

    Bytes are payload, without padding. `on_device` is what kernels and copies wrote, taken as the size of
    their writable tensors. Kernel parameters count in `uniforms` and not in `uploaded`.
    """

    uploaded: int = 0
    downloaded: int = 0
    on_device: int = 0
    uniforms: int = 0
    submits: int = 0
    dispatches: int = 0
    stages: list[str] = field(default_factory=list)

    def assert_resident(self, uploaded: int = 0) -> None:
        """Raises ResidencyError unless nothing came down and exactly `uploaded` bytes went up."""
        blamed = [UPLOAD] * (self.uploaded != uploaded) + [DOWNLOAD] * (self.downloaded != 0)
        if not blamed:
            return
        places = [
            f"{name} (stage {i}" + (f", after {self.stages[i - 1]})" if i else ")")
            for i, name in enumerate(self.stages)
            if name in blamed
        ]
        if len(places) > 8:
            places[8:] = [f"and {len(places) - 8} more"]
        raise ResidencyError(
            f"{self.uploaded} bytes were uploaded (expected {uploaded}) and {self.downloaded} downloaded "
            f"(expected 0). Stages responsible: {', '.join(places) or 'none listed'}"
        )

    def _add(self, counts: Counts, stages: tuple[str, ...]) -> None:
        self.uploaded += counts[0]
        self.downloaded += counts[1]
        self.on_device += counts[2]
        self.uniforms += counts[3]
        self.submits += counts[4]
        self.dispatches += counts[5]
        self.stages += stages
