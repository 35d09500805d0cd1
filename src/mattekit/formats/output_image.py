"""An output image: its pixels and everything else that its file stores."""

from dataclasses import dataclass, field

from PIL import Image

from mattekit.formats.header import Dpi
from mattekit.formats.metadata import ImageMetadata
from mattekit.imaging.arrays import PixelArray


@dataclass(frozen=True)
class Layer:
    name: str
    pixels: PixelArray
    mask: PixelArray | None = None  # (H, W)


@dataclass(frozen=True)
class OutputImage:
    pixels: PixelArray
    profile: bytes | None = None
    dpi: Dpi | None = None
    metadata: ImageMetadata = field(default_factory=ImageMetadata)
    layers: tuple[Layer, ...] = ()  # for a PSD, from the bottom up; `pixels` is their composite

    def to_image(self) -> Image.Image:
        """Converts 8-bit pixels to a PIL image, with the profile, DPI, EXIF and XMP in `info`."""
        image = Image.fromarray(self.pixels)
        exif = self.metadata.exif and self.metadata.encode_exif(self.dpi)
        info = {
            "icc_profile": self.profile,
            "dpi": self.dpi,
            "exif": exif,
            "xmp": self.metadata.xmp,
        }
        image.info.update({key: value for key, value in info.items() if value})
        return image
